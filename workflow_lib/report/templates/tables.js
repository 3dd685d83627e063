const FIRST_ROWS = 200; // a browser is slow to lay out many more
const FILTER_FROM = 9;
const collator = new Intl.Collator("en", { numeric: true });

// Make a table sort and filter.
function enliven(box) {
  const scroll = box.querySelector(".scroll");
  const body = box.querySelector("tbody");
  const headings = [...box.querySelectorAll("th")];
  const rows = [...body.rows].map((row) => ({ row }));
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the rows" });
  const tally = element("span", { className: "note", role: "status" });
  const showAll = element("button", { type: "button" }, "Show all");
  let most = FIRST_ROWS;

  function matchingRows() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (entry) => (entry.text ??= [...entry.row.cells].map((cell) => cell.textContent).join("\n").toLowerCase());
    return rows.filter((entry) => words.every((word) => text(entry).includes(word))).map(({ row }) => row);
  }

  function show() {
    const matching = matchingRows();
    const shown = document.createDocumentFragment();
    for (const row of matching.slice(0, most)) shown.append(row);
    body.replaceChildren(shown);
    tally.textContent = `${body.rows.length} of ${rows.length} rows`;
    showAll.hidden = matching.length <= most;
    oneTabStop(scroll, scroll.contains(document.activeElement) ? document.activeElement : null);
  }

  function sortBy(heading, column) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    for (const entry of rows) entry.key = entry.row.cells[column].textContent.trim();
    const value = (key) => parseFloat(key.replaceAll(",", ""));
    const compare = heading.classList.contains("number") ? (a, b) => value(a) - value(b) : collator.compare;
    // Empty cells come last either way.
    rows.sort((a, b) => (a.key && b.key ? sign * compare(a.key, b.key) : !a.key - !b.key));
    show();
  }

  headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
  filter.addEventListener("input", show);
  showAll.addEventListener("click", () => {
    most = Infinity;
    show();
    body.rows[FIRST_ROWS].querySelector("button")?.focus();
  });
  if (rows.length >= FILTER_FROM) box.prepend(element("p", { className: "controls" }, filter, tally, showAll));
  show();
  box.classList.add("live");
  return Object.assign(box, { matchingRows });
}

// Each column is [heading, kind, a function from an item to the cell's content]. One with no content is dropped.
function plainTable(items, columns, rowClass = () => "") {
  const filled = columns.filter(([, , content]) => items.some((item) => content(item) !== ""));
  const headings = filled.map(([heading, kind]) =>
    element("th", { className: kind, scope: "col" }, heading.nodeType ? heading : heading && element("button", { type: "button" }, heading)),
  );
  const rows = items.map((item) => {
    const cells = filled.map(([, kind, content]) => element("td", { className: kind }, content(item)));
    for (const cell of cells) cell.classList.toggle("long", cell.className === "text" && cell.textContent.length > data.longName);
    return element("tr", { className: rowClass(item) }, ...cells);
  });
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
}

function buildTable(items, columns, rowClass) {
  const table = plainTable(items, columns, rowClass);
  return enliven(element("div", { className: "table" }, element("div", { className: "scroll" }, table)));
}

document.querySelectorAll(".table").forEach(enliven);
