// A table is one stop for the Tab key, however many samples it names. The arrow keys move within it.
function oneTabStop(scroll, stop) {
  const buttons = [...scroll.querySelectorAll("button")];
  stop ??= scroll.querySelector("tbody button") ?? buttons[0];
  for (const button of buttons) button.tabIndex = button === stop ? 0 : -1;
}

function buttonAfterKey(button, key) {
  const inRow = (row) => [...row.querySelectorAll("button")];
  const row = button.closest("tr");
  const rows = [...row.closest("table").rows].filter((other) => other.querySelector("button"));
  const [down, across] = [rows.indexOf(row), inRow(row).indexOf(button)];
  if (key === "ArrowLeft") return inRow(row)[across - 1];
  if (key === "ArrowRight") return inRow(row)[across + 1];
  const next = rows[{ ArrowUp: down - 1, ArrowDown: down + 1, Home: 0, End: rows.length - 1 }[key]];
  return next && inRow(next)[0];
}

// A key that leads to no button keeps its usual effect, which is to scroll the table.
document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || !event.target.matches(".scroll button")) return;
  const next = buttonAfterKey(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
});
document.addEventListener("focusin", ({ target }) => target.matches?.(".scroll button") && oneTabStop(target.closest(".scroll"), target));

function goTo(heading, top = heading) {
  heading.focus({ preventScroll: true });
  top.scrollIntoView();
}
