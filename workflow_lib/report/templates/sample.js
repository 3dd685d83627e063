const sampleChoice = byId("sample-choice");
const typeChoice = byId("type-choice");
const estimates = data.estimates.map(unpack);
const [lower, upper, limit] = [data.lower, data.upper, data.limit].map(unpack);
const [observed, fitted] = [data.markers.observed, data.markers.fitted].map(unpack);
const [depth, genomes] = [data.markers.depth, data.genomes].map((packed) => (packed ? unpack(packed) : () => NaN));
const VERDICTS = { ok: "Passed the checks", warn: "Read with care", fail: "Failed, so these numbers are unusable" };

// Each mark is [class, from, to, colour], on a scale from 0 to 1; one without `to` is a point.
function track(title, ...marks) {
  const box = element("div", { className: "track", title });
  const place = (value) => 100 * Math.min(Math.max(value, 0), 1);
  for (const [className, from, to, colour] of marks) {
    if (Number.isNaN(from) || Number.isNaN(to)) continue;
    const mark = box.appendChild(element("span", { className }));
    mark.style.left = place(Math.min(from, to ?? from)) + "%";
    if (to !== null) mark.style.width = Math.abs(place(to) - place(from)) + "%";
    if (colour) mark.style.background = colour;
  }
  return box;
}

function typeLabel(type) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = data.colours[type];
  const name = data.types[type] + (type >= data.firstSum ? " (sum)" : "");
  if (!data.markers.byType[type]?.rows.length) return element("span", {}, swatch, name);
  const onclick = () => {
    typeChoice.value = type;
    showMarkers();
    byId("marker-heading").scrollIntoView();
  };
  return element("button", { type: "button", title: "Show its markers", onclick }, swatch, name);
}

function showSample() {
  const sample = sampleChoice.selectedIndex;
  const verdict = data.verdicts[sample];
  const at = (values, type) => values(sample * data.types.length + type);
  const share = (type) => at(estimates[0], type);
  const types = [...data.types.keys()].sort((a, b) => (a >= data.firstSum) - (b >= data.firstSum) || share(b) - share(a));
  const top = Math.max(0.01, ...types.map((type) => at(upper, type) || share(type) || 0));
  const bar = (type) =>
    track(
      percent(share(type)),
      ["bar", 0, share(type) / top, data.colours[type]],
      ["interval", at(lower, type) / top, at(upper, type) / top],
      ["limit", at(limit, type) / top, null],
    );
  const columns = [
    ["Cell type", "text", typeLabel],
    ["Share", "number", (type) => percent(share(type))],
    ["", "drawing", bar],
    ["95% from", "number", (type) => percent(at(lower, type))],
    ["to", "number", (type) => percent(at(upper, type))],
    ["Detection limit", "number", (type) => percent(at(limit, type))],
    ["Genomes per mL", "number", (type) => number(share(type) * genomes(sample))],
    ...data.methods.map((method, i) => [`By ${method}`, "number", (type) => percent(at(estimates[i], type))]).slice(1),
  ];
  const rowClass = (type) => (verdict === "fail" ? "unusable" : at(lower, type) <= 0 ? "absent" : "");
  byId("sample-types").replaceChildren(buildTable(types, columns, rowClass));
  byId("interval-note").hidden = types.every((type) => Number.isNaN(at(lower, type)) && Number.isNaN(at(limit, type)));
  byId("sample-verdict").className = `banner ${verdict}`;
  byId("sample-verdict").textContent = [VERDICTS[verdict], data.reasons[sample]].filter(Boolean).join(": ") + ".";
  const facts = data.sheet.filter(([, values]) => values[sample]).map(([name, values]) => `${name}: ${values[sample]}`);
  byId("sample-facts").textContent = facts.join(", ");
  byId("previous").disabled = sample === 0;
  byId("next").disabled = sample === data.samples.length - 1;
  showMarkers();
}

function showMarkers() {
  const type = Number(typeChoice.value);
  const { rows, ...packed } = data.markers.byType[type];
  const [own, others] = [packed.own, packed.others].map(unpack);
  const at = (values, i) => values(sampleChoice.selectedIndex * data.markers.names.length + rows[i]);
  const line = (i) =>
    track(
      `Observed ${percent(at(observed, i)) || "nothing"}`,
      ["span", others(i), own(i)],
      ["own", own(i), null, data.colours[type]],
      ["fitted", at(fitted, i), null],
      ["observed", at(observed, i), null],
    );
  const columns = [
    ["Marker", "text", (i) => data.markers.names[rows[i]]],
    ["Reads", "number", (i) => number(at(depth, i))],
    ["This type", "number", (i) => percent(own(i))],
    ["Other types", "number", (i) => percent(others(i))],
    ["Observed", "number", (i) => percent(at(observed, i))],
    ["Predicted", "number", (i) => percent(at(fitted, i))],
    ["Methylation, 0 to 100%", "drawing", line],
  ];
  byId("sample-markers").replaceChildren(buildTable([...rows.keys()], columns));
}

function chooseSample(sample) {
  sampleChoice.selectedIndex = sample;
  showSample();
}

function openSample(name) {
  chooseSample(data.samples.indexOf(name));
  byId("samples").scrollIntoView();
}

data.samples.forEach((name, i) => sampleChoice.add(new Option(data.verdicts[i] === "fail" ? `${name} (failed)` : name, i)));
data.markers.byType.forEach(({ rows }, type) => rows.length && typeChoice.add(new Option(data.types[type], type)));
sampleChoice.addEventListener("change", showSample);
typeChoice.addEventListener("change", showMarkers);
byId("previous").addEventListener("click", () => chooseSample(sampleChoice.selectedIndex - 1));
byId("next").addEventListener("click", () => chooseSample(sampleChoice.selectedIndex + 1));
document.addEventListener("click", ({ target }) => target.matches("button.sample") && openSample(target.textContent));
chooseSample(Math.max(data.verdicts.findIndex((verdict) => verdict !== "fail"), 0));

