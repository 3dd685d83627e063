// The whole report on paper: every row and column, and nothing folded away.
const LABEL_ROOM = 0.45; // of the page's width, for the columns that each part of a wide table repeats
let unfolded = [];

// A copy without buttons, since a browser repeats only plain headings on each page.
function paperTable(rows, columns) {
  const copy = (row) => {
    const made = row.cloneNode();
    made.append(...columns.map((column) => row.cells[column].cloneNode(true)));
    for (const button of made.querySelectorAll("button")) button.replaceWith(...button.childNodes);
    return made;
  };
  const body = element("tbody");
  for (const row of rows.slice(1)) body.append(copy(row));
  return element("table", {}, element("thead", {}, copy(rows[0])), body);
}

// Lists of columns that fit side by side. Each begins with those that say what a row is.
function columnsByPage(headings, room) {
  const widths = headings.map((heading) => heading.getBoundingClientRect().width);
  const width = (columns) => columns.reduce((sum, column) => sum + widths[column], 0);
  const labels = [0];
  const isLabel = (column) => headings[column]?.matches(".text, .type, .sample, .verdict");
  while (isLabel(labels.length) && width([...labels, labels.length]) < LABEL_ROOM * room) labels.push(labels.length);
  const parts = [[...labels]];
  for (let column = labels.length; column < widths.length; column++) {
    if (parts.at(-1).length > labels.length && width([...parts.at(-1), column]) > room) parts.push([...labels]);
    parts.at(-1).push(column);
  }
  return parts;
}

function tableOnPaper(box) {
  const rows = [box.querySelector("thead tr"), ...box.matchingRows()];
  const whole = paperTable(rows, [...rows[0].cells].map((cell) => cell.cellIndex));
  const paper = element("div", { className: "paper measured" }, whole);
  box.prepend(paper);
  const parts = columnsByPage([...whole.rows[0].cells], paper.clientWidth);
  paper.className = "paper";
  const note = (text) => element("p", { className: "note" }, text);
  const part = (columns, i) => [note(`Columns, part ${i + 1} of ${parts.length}`), paperTable(rows, columns)];
  if (parts.length > 1) paper.replaceChildren(...parts.flatMap(part));
  const filter = box.querySelector("input")?.value.trim();
  if (filter) paper.prepend(note(`Only the rows that hold “${filter}”.`));
}

// A figure that is taller than a page is cut between its rows of panels.
function figureOnPaper(figure) {
  const svg = figure.querySelector("svg");
  const { width, height } = svg.viewBox.baseVal;
  const cuts = JSON.parse(figure.dataset.cuts);
  const parts = cuts.slice(1).map((end, i) => {
    const part = svg.cloneNode(true);
    part.setAttribute("viewBox", `0 ${cuts[i] * height} ${width} ${(end - cuts[i]) * height}`);
    for (const size of ["width", "height"]) part.removeAttribute(size);
    return part;
  });
  svg.parentNode.prepend(element("div", { className: "paper" }, ...parts));
}

function toPaper() {
  unfolded = [...document.querySelectorAll("details:not([open])")];
  for (const details of unfolded) details.open = true;
  document.querySelectorAll("main .table").forEach(tableOnPaper);
  document.querySelectorAll("figure[data-cuts]").forEach(figureOnPaper);
}

function fromPaper() {
  for (const details of unfolded.splice(0)) details.open = false;
  for (const paper of document.querySelectorAll(".paper")) paper.remove();
}
