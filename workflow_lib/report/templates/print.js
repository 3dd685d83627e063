// One A4 page for each patient.
const SHEET_ROWS = 48; // of all tables, if there is no chart
const MOST_APPENDED = 100; // pages after the whole report
let toPrint = null; // the samples that a button asked for; none means the whole report

function sheet(sample) {
  const failed = data.verdicts[sample] === "fail";
  const note = (text) => element("p", { className: "note" }, text);
  const timeCourse = courseView(sample, plainTable, 2, 12);
  const called = calledType(sample);
  const mostTypes = SHEET_ROWS - (timeCourse.length ? 28 : 0) - (called === undefined ? 0 : 8);
  const name = data.samples[sample];
  const parts = [
    element("h1", {}, subjectOf.has(sample) ? `${data.courses.subjects[subjectOf.get(sample)][0]}: ${name}` : name),
    note(factsOf(sample)),
    element("p", { className: `banner ${data.verdicts[sample]}` }, verdictOf(sample)),
  ];
  if (comparison) parts.push(resultBanner(sample));
  if (!compared && data.detected[sample]) parts.push(element("p", { className: "result normal" }, data.detected[sample]));
  if (!failed) {
    const all = compared ? typesByCall(sample) : typesByShare(sample);
    const types = all.filter((type, i) => i < mostTypes || CALLED.includes(stateOf(sample, type)));
    parts.push(compared ? plainTable(types, callColumns(sample, types)) : shareTable(sample, types, plainTable));
    if (types.length < all.length) parts.push(note(leftOff(sample, all.slice(types.length))));
    if (compared || types.some((type) => !Number.isNaN(cell(shares.lower, sample, type)))) {
      parts.push(note(byId(compared ? "calls-note" : "interval-note").textContent));
    }
  }
  parts.push(...timeCourse);
  if (called !== undefined) {
    const { tally, table } = markerView(sample, called, plainTable, Math.max(4, Math.min(16, mostTypes - data.types.length)));
    parts.push(element("h3", {}, `The leading markers of ${typeName(called)}`), element("p", {}, tally), table, note(byId("marker-note").textContent));
  }
  const footer = element("p", { className: "research" }, `${byId("research").textContent} Made with cytosift ${data.version}.`);
  return element("article", { className: "sheet" }, element("div", {}, ...parts), footer);
}

function leftOff(sample, types) {
  if (!compared) return `${types.length} smaller shares are in the report.`;
  const words = types.map((type) => cell(comparison.words, sample, type));
  const counts = [...new Set(words)].map((call) => `${call} (${words.filter((other) => other === call).length})`);
  return `Further types, which the report lists: ${counts.join(", ")}.`;
}

// A patient with a time course has one page, that of the latest draw.
function patients() {
  const everyone = [...data.samples.keys()];
  const asked = everyone.filter((sample) => !comparison || comparison.role(sample) === "patient");
  const latest = (sample) => (subjectOf.has(sample) ? course.sample(courseRows[subjectOf.get(sample)].at(-1)) : sample);
  return [...new Set((asked.length ? asked : everyone).map(latest))];
}

// Long names or many calls shrink a page, and never spill over. Smaller text wraps less, so it goes step by step.
function shrinkToFit(sheets) {
  const spills = (page) => page.scrollHeight > page.clientHeight || page.scrollWidth > page.clientWidth;
  for (let zoom = 0.93; zoom > 0.1 && (sheets = sheets.filter(spills)).length; zoom *= 0.93) {
    for (const page of sheets) page.firstChild.style.zoom = zoom;
  }
}

// The browser's own Print gives the open sample if the address is in that section, and else the whole report.
addEventListener("beforeprint", () => {
  const asked = toPrint ?? (shown >= 0 && (namedSample() !== null || location.hash === "#samples") ? [shown] : []);
  const alone = asked.length > 0;
  const samples = alone ? asked : compared && patients().length <= MOST_APPENDED ? patients() : [];
  fromPaper();
  if (!alone) toPaper();
  const sheets = samples.map(sheet);
  byId("sheets").replaceChildren(...sheets);
  shrinkToFit(sheets);
  document.body.className = alone ? "sheets-alone" : sheets.length ? "sheets-follow" : "";
});

addEventListener("hashchange", () => (toPrint = null));
addEventListener("afterprint", () => {
  toPrint = null;
  fromPaper();
  byId("sheets").replaceChildren();
  document.body.className = "";
});

for (const [button, samples] of [["print-one", () => [shown]], ["print-all", patients], ["print-report", () => []]]) {
  byId(button).hidden = false;
  byId(button).addEventListener("click", () => {
    toPrint = samples();
    print();
  });
}
