const sampleChoice = byId("sample-choice");
const typeChoice = byId("type-choice");
const estimates = data.estimates.map(unpack);
const VERDICTS = { ok: "Passed the quality checks", warn: "Read with care", fail: "Failed, so these numbers are unusable" };
const optional = (packed) => (packed ? unpack(packed) : () => NaN);
const shares = { lower: unpack(data.lower), upper: unpack(data.upper), limit: unpack(data.limit) };
const detection = unpack(data.detection);
const markers = Object.fromEntries(
  ["observed", "fitted", "depth", "mean", "low", "high"].map((name) => [name, optional(data.markers[name])]),
);
let shown = -1; // the sample in view; the menu only follows it

const verdictOf = (sample) => [VERDICTS[data.verdicts[sample]], data.reasons[sample]].filter(Boolean).join(": ") + ".";

function factsOf(sample) {
  const facts = data.sheet.filter(([, values]) => values[sample]).map(([name, values]) => `${name}: ${values[sample]}`);
  return facts.join(", ");
}

function typesByShare(sample) {
  const share = (type) => cell(estimates[0], sample, type);
  return [...data.types.keys()].sort((a, b) => (a >= data.firstSum) - (b >= data.firstSum) || share(b) - share(a));
}

function shareTable(sample, types, table) {
  const of = (values) => (type) => cell(values, sample, type);
  const [share, lower, upper, limit] = [estimates[0], shares.lower, shares.upper, shares.limit].map(of);
  const top = Math.max(0.01, ...types.map((type) => upper(type) || share(type) || 0));
  const bar = (type) =>
    track(
      percent(share(type)),
      ["bar", 0, share(type) / top, data.colours[type]],
      ["interval", lower(type) / top, upper(type) / top],
      ["limit", limit(type) / top, null],
    );
  const columns = [
    ["Cell type", "text", typeLabel],
    ["Share", "number", (type) => percent(share(type))],
    ["", "drawing", bar],
    ["95% from", "number", (type) => percent(lower(type))],
    ["to", "number", (type) => percent(upper(type))],
    ["Detection", "unbroken", of(detection)],
    ["Detection limit", "number", (type) => percent(limit(type))],
    ["Genomes per mL", "number", (type) => number(share(type) * genomes(sample))],
    ...data.methods.map((method, i) => [`By ${method}`, "number", (type) => percent(of(estimates[i])(type))]).slice(1),
  ];
  const unseen = (type) => ![...data.seen, ""].includes(of(detection)(type));
  return table(types, columns, (type) => (data.verdicts[sample] === "fail" ? "unusable" : unseen(type) ? "absent" : ""));
}

// The table of a type's first `most` markers, and with controls a sentence on all of them.
function markerView(sample, type, table, most = Infinity) {
  const { rows, ...packed } = data.markers.byType[type];
  const { own, others } = unpackAll(packed);
  const inSample = (name) => (i) => markers[name](sample * data.markers.names.length + rows[i]);
  const [observed, fitted, depth] = ["observed", "fitted", "depth"].map(inSample);
  const [mean, low, high] = ["mean", "low", "high"].map((name) => (i) => markers[name](rows[i]));
  const side = (i) => (observed(i) > high(i)) - (observed(i) < low(i));
  const marks = (i) =>
    compared
      ? [["span", mean(i), own(i)], ["range", low(i), high(i)], ["mean", mean(i), null]]
      : [["span", others(i), own(i)], ["fitted", fitted(i), null]];
  const line = (i) =>
    track(`Observed ${percent(observed(i)) || "nothing"}`, ...marks(i), ["own", own(i), null, data.colours[type]], ["observed", observed(i), null]);
  const columns = [
    ["Marker", "unbroken", (i) => data.markers.names[rows[i]]],
    ["Reads", "number", (i) => number(depth(i))],
    ["This type", "number", (i) => percent(own(i))],
    compared ? ["Controls' mean", "number", (i) => percent(mean(i))] : ["Other types", "number", (i) => percent(others(i))],
    ["Observed", "number", (i) => percent(observed(i))],
    compared ? ["Controls' range", "number", (i) => span(low(i), high(i))] : ["Predicted", "number", (i) => percent(fitted(i))],
    ["Methylation, 0 to 100%", "drawing", line],
  ];
  const seen = [...rows.keys()].filter((i) => !Number.isNaN(observed(i) + mean(i)));
  const [towards, away] = [1, -1].map((way) => seen.filter((i) => way * side(i) * (own(i) - mean(i)) > 0).length);
  const tally = `Beyond the controls' range: ${towards} of ${seen.length} markers towards ${typeName(type)} (in bold), and ${away} away from it.`;
  const failed = data.verdicts[sample] === "fail";
  const rowClass = (i) => (failed ? "unusable" : side(i) * (own(i) - mean(i)) > 0 ? "strong" : "");
  return { tally: seen.length && !failed ? tally : "", table: table([...rows.keys()].slice(0, most), columns, rowClass) };
}

// The type of the sample's leading call, if it has markers to show.
function calledType(sample) {
  const called = compared ? typesByCall(sample).filter((type) => CALLED.includes(stateOf(sample, type))) : [];
  return called.find((type) => data.markers.byType[type].rows.length);
}

function showSample(sample) {
  shown = sampleChoice.selectedIndex = sample;
  byId("sample-view").hidden = byId("print-one").disabled = sample < 0;
  byId("no-sample").hidden = sample >= 0;
  const focused = document.activeElement;
  byId("previous").disabled = sample <= 0;
  byId("next").disabled = sample === data.samples.length - 1;
  if (focused.disabled) sampleChoice.focus();
  if (sample < 0) return;
  for (const name of document.querySelectorAll("#sample-name, .open-name")) name.textContent = data.samples[sample];
  // The verdict is repeated further down, where the top of the view is out of sight.
  for (const doubt of document.querySelectorAll(".open-doubt")) {
    const verdict = data.verdicts[sample];
    Object.assign(doubt, { className: `open-doubt banner ${verdict}`, textContent: verdictOf(sample), hidden: verdict === "ok" });
  }
  Object.assign(byId("sample-detected"), { textContent: data.detected[sample], hidden: !data.detected[sample] });
  byId("sample-facts").textContent = factsOf(sample);
  byId("sample-verdict").className = `banner ${data.verdicts[sample]}`;
  byId("sample-verdict").textContent = verdictOf(sample);
  if (comparison) byId("sample-result").replaceChildren(resultBanner(sample));
  if (compared) {
    const types = typesByCall(sample);
    byId("sample-calls").replaceChildren(buildTable(types, callColumns(sample, types)));
    byId("sample-calls").hidden = byId("calls-note").hidden = data.verdicts[sample] === "fail";
  }
  byId("sample-course")?.replaceChildren(...courseView(sample, buildTable));
  byId("sample-types").replaceChildren(shareTable(sample, typesByShare(sample), buildTable));
  const bare = (type) => [shares.lower, shares.limit].every((values) => Number.isNaN(cell(values, sample, type)));
  byId("interval-note").hidden = [...data.types.keys()].every(bare);
  showMarkers(calledType(sample) ?? markersShown);
}

function showMarkers(type) {
  markersShown = typeChoice.value = type;
  const { tally, table } = markerView(shown, type, buildTable);
  byId("marker-type").textContent = typeName(type);
  byId("marker-tally").textContent = tally;
  byId("sample-markers").replaceChildren(table);
}

function menuLabel(name, sample) {
  const raised = compared && comparison.tone(sample) === "raised";
  return name + (data.verdicts[sample] === "fail" ? " (failed)" : raised ? " (raised)" : "");
}

data.samples.forEach((name, sample) => sampleChoice.add(new Option(menuLabel(name, sample), sample)));
data.markers.byType.forEach(({ rows }, type) => rows.length && typeChoice.add(new Option(typeName(type), type)));
let markersShown = Number(typeChoice.options[0].value);
typeChoice.addEventListener("change", () => showMarkers(Number(typeChoice.value)));
byId("sample-view").addEventListener("click", ({ target }) => {
  const label = target.closest("button.type");
  if (!label) return;
  showMarkers(Number(label.value));
  goTo(byId("marker-heading"));
});
