// A subject's time course. A row is one draw of one followed type.
const course = data.courses && unpackAll(data.courses.packed);
const ARROWS = { risen: "▲ ", fallen: "▼ " };
const subjectOf = new Map(); // by sample
const courseRows = data.courses?.subjects.map(() => []);
for (let row = 0; row < (course?.sample.size ?? 0); row++) {
  subjectOf.set(course.sample(row), course.place(row));
  courseRows[course.place(row)].push(row);
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// `rows` are of one type. The open sample's draw is shaded.
function courseChart(rows, sample, inGenomes) {
  const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [440, 280, 50, 40, 240];
  const type = course.type(rows[0]);
  const whole = (row) => (inGenomes ? genomes(course.sample(row)) : 1);
  const [value, lower, upper] = [course.value, course.lower, course.upper].map((values) => (row) => values(row) * whole(row));
  const [low, high] = ["low", "high"].map((end) => (row) => (compared ? comparison[end](type) : NaN) * whole(row));
  const usable = rows.filter((row) => course.usable(row) && Number.isFinite(value(row)));
  const even = course.even(rows[0]) * (rows.map(whole).sort((a, b) => a - b)[rows.length >> 1] || 1);
  const drawn = [...[value, lower, upper].flatMap((values) => usable.map(values)), ...rows.map(low), ...rows.map(high)];
  const scale = stretched(drawn, even, 0.043);
  const [first, last] = [course.x(rows[0]), course.x(rows.at(-1))];
  const across = (day) => LEFT + 22 + (WIDTH - LEFT - 48) * (last > first ? (day - first) / (last - first) : 0.5);
  const [x, y] = [(row) => across(course.x(row)), (level) => BOTTOM - (BOTTOM - TOP) * scale(level)];
  const edge = (end) => [[LEFT, y(end(rows[0]))], ...rows.map((row) => [x(row), y(end(row))]), [WIDTH, y(end(rows.at(-1)))]];
  const title = `${typeName(type)}: ${compared ? "excess " : ""}${inGenomes ? "genomes per mL" : "share of the DNA"}`;
  const chart = shape("svg", { class: "course", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title });
  const add = (...parts) => chart.append(shape(...parts));
  add("text", { x: (LEFT + WIDTH) / 2, y: 14, "font-weight": 600, "font-size": 12 }, title);
  add("text", { x: (LEFT + WIDTH) / 2, y: HEIGHT - 6 }, data.courses.axis);
  if (compared) add("polygon", { class: "range", points: [...edge(low), ...edge(high).reverse()].join(" ") });
  for (const tick of scale.ticks) {
    add("line", { class: "grid", x1: LEFT, x2: WIDTH, y1: y(tick), y2: y(tick) });
    add("text", { class: "level", x: LEFT - 4, y: y(tick), "font-size": 9.5 }, (inGenomes ? number : tickPercent)(tick));
  }
  usable.slice(1).forEach((row, i) => {
    const ends = { x1: x(usable[i]), y1: y(value(usable[i])), x2: x(row), y2: y(value(row)) };
    add("line", { class: course.step(row) in ARROWS ? "changed" : "unchanged", ...ends });
  });
  let [dayAt, valueAt] = [-Infinity, -Infinity]; // the latest labels, which the next must not overlap
  for (const row of rows) {
    if (course.sample(row) === sample) add("rect", { class: "open", x: x(row) - 9, y: TOP - 18, width: 18, height: BOTTOM - TOP + 18 });
    if (x(row) - dayAt > 28) add("text", { x: (dayAt = x(row)), y: BOTTOM + 15 }, number(course.x(row)));
    if (!usable.includes(row)) {
      add("text", { x: x(row), y: BOTTOM - 2, "font-size": 15 }, "×");
      continue;
    }
    if (!Number.isNaN(upper(row))) add("line", { class: "interval", x1: x(row), x2: x(row), y1: y(lower(row)), y2: y(upper(row)) });
    add("circle", { class: course.state(row), cx: x(row), cy: y(value(row)), r: 4 });
    const [arrow, room] = [inGenomes ? "" : (ARROWS[course.step(row)] ?? ""), x(row) - valueAt > 44];
    const place = { x: x(row), y: y(upper(row) > value(row) ? upper(row) : value(row)) - 7, "font-weight": arrow ? 600 : 400 };
    add("text", place, arrow + (room ? (inGenomes ? number : percent)(value(row)) : ""));
    if (room) valueAt = x(row);
  }
  return chart;
}

// Nothing if the sample has no course. The table keeps the latest `mostRows`, and the open sample's.
function courseView(sample, table, mostCharts = Infinity, mostRows = Infinity) {
  if (!subjectOf.has(sample)) return [];
  const [subject, summary] = data.courses.subjects[subjectOf.get(sample)];
  const all = courseRows[subjectOf.get(sample)];
  const series = [...new Set(all.map(course.type))].map((type) => all.filter((row) => course.type(row) === type));
  const charts = series.flatMap((rows) => {
    const measured = rows.filter((row) => genomes(course.sample(row)) >= 0);
    return [() => courseChart(rows, sample, false), ...(measured.length ? [() => courseChart(measured, sample, true)] : [])];
  });
  const latest = Math.floor(mostRows / series.length);
  const shown = series.flatMap((rows) => rows.filter((row, i) => i >= rows.length - latest || course.sample(row) === sample));
  const name = (row) => element("button", { type: "button", className: "sample" }, data.samples[course.sample(row)]);
  const columns = [
    ["Cell type", "text", (row) => (series.length > 1 ? typeName(course.type(row)) : "")],
    ["Day", "text", course.day],
    ["Sample", "text", name],
    [data.courses.measure, "number", (row) => percent(course.value(row))],
    ["Genomes per mL", "number", (row) => number(course.value(row) * genomes(course.sample(row)))],
    ["Call", "phrase", (row) => callLabel(course.state(row), course.words(row))],
    ["Against the first draw", "phrase", course.first],
    ["Against the previous draw", "phrase", course.previous],
  ];
  const notes = [
    "Bars are 95% intervals, on a scale that is stretched near zero.",
    compared && "The blue band is the controls' range, and a dark dot is raised.",
    "A firm line (▲ or ▼) is a change of the share since the previous draw; a dotted one is none.",
    all.some((row) => !course.usable(row)) && "× cannot be judged.",
    "This sample is shaded.",
    shown.length < all.length && "Earlier draws are listed in the report.",
  ];
  return [
    element("h3", {}, `Time course of ${subject}`),
    element("p", {}, summary),
    element("div", { className: "courses" }, ...charts.slice(0, mostCharts).map((chart) => chart())),
    element("p", { className: "note" }, notes.filter(Boolean).join(" ")),
    table(shown, columns, (row) => (course.sample(row) === sample ? "strong" : "")),
  ];
}
