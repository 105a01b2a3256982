// Sorts a table when one of its headings is clicked: figures from the largest, text from A, and back on a second click.

/** A cell's `data-sort`, or the number that a figure begins with, or its text. A blank has none. */
function sortKey(cell) {
  const text = cell.dataset.sort ?? cell.textContent.trim();
  if (!("sort" in cell.dataset || cell.classList.contains("figure"))) return text || null;
  const number = parseFloat(text.replaceAll(",", ""));
  return isNaN(number) ? null : number;
}

function makeSortable(table) {
  const [body] = table.tBodies;
  for (const heading of [...table.tHead.rows[0].cells].filter(({ textContent }) => textContent.trim())) {
    const label = [...heading.childNodes];
    add(heading, "button", { title: "Sort by this column" }).append(...label);
    heading.onclick = () => {
      const keys = new Map([...body.rows].map((row) => [row, sortKey(row.cells[heading.cellIndex])]));
      const numeric = [...keys.values()].some((key) => typeof key === "number");
      const before = heading.getAttribute("aria-sort");
      const descending = before ? before === "ascending" : numeric && !("lowestFirst" in heading.dataset);
      const compare = (one, other) => (numeric ? one - other : compareText(one, other)) * (descending ? -1 : 1);
      const given = [...keys].filter(([, key]) => key !== null).sort(([, one], [, other]) => compare(one, other));
      body.prepend(...given.map(([row]) => row));
      table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      // A leaderboard folds by place, which would hide rows at the top of another order.
      const unfold = table.closest(".board")?.querySelector(".unfold input");
      if (unfold) unfold.checked = true;
    };
  }
}
