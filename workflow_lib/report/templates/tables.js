const FIRST_ROWS = 200; // a browser is slow to lay out many more
const FILTER_FROM = 9;
const collator = new Intl.Collator("en", { numeric: true });

// Make a table sort and filter.
function enliven(box) {
  const body = box.querySelector("tbody");
  const headings = [...box.querySelectorAll("th")];
  const rows = [...body.rows].map((row) => ({ row }));
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the rows" });
  const tally = element("span", { className: "note" });
  const showAll = element("button", { type: "button" }, "Show all");
  let most = FIRST_ROWS;

  function show() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (entry) => (entry.text ??= [...entry.row.cells].map((cell) => cell.textContent).join("\n").toLowerCase());
    const matching = rows.filter((entry) => words.every((word) => text(entry).includes(word)));
    const shown = document.createDocumentFragment();
    for (const entry of matching.slice(0, most)) shown.append(entry.row);
    body.replaceChildren(shown);
    tally.textContent = `${body.rows.length} of ${rows.length} rows`;
    showAll.hidden = matching.length <= most;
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
  });
  if (rows.length >= FILTER_FROM) box.prepend(element("p", { className: "controls" }, filter, tally, showAll));
  show();
  box.classList.add("live");
  return box;
}

// Each column is [heading, kind, a function from an item to the cell's content]. One with no content is dropped.
function plainTable(items, columns, rowClass = () => "") {
  const filled = columns.filter(([, , content]) => items.some((item) => content(item) !== ""));
  const headings = filled.map(([heading, kind]) =>
    element("th", { className: kind, scope: "col" }, heading.nodeType ? heading : heading && element("button", { type: "button" }, heading)),
  );
  const rows = items.map((item) => {
    const cells = filled.map(([, kind, content]) => element("td", { className: kind }, content(item)));
    return element("tr", { className: rowClass(item) }, ...cells);
  });
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
}

function buildTable(items, columns, rowClass) {
  const table = plainTable(items, columns, rowClass);
  return enliven(element("div", { className: "table" }, element("div", { className: "scroll", tabIndex: 0 }, table)));
}

document.querySelectorAll(".table").forEach(enliven);
document.addEventListener("mouseover", ({ target }) => {
  const cut = target.closest("td.text");
  if (cut && cut.scrollWidth > cut.clientWidth) cut.title = cut.textContent;
});

