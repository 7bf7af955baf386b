// Sorting and filtering. The pages are complete without them.
"use strict";

function sortKey(cell) {
  if ("value" in cell.dataset) return Number(cell.dataset.value);
  return cell.matches(".words, th") ? cell.textContent.trim() : null;
}

function compare(first, second, sign) {
  if (first === null || second === null) return (first === null) - (second === null); // blanks always go last
  return sign * (typeof first === "number" ? first - second : String(first).localeCompare(second, "en", { numeric: true }));
}

function addSorting(table) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    const name = heading.firstChild.textContent.trim();
    button.setAttribute("aria-label", `Sort by ${name}`);
    heading.insertBefore(button, heading.querySelector("small"));
    button.addEventListener("click", () => {
      const before = heading.getAttribute("aria-sort");
      const ascending = before ? before === "descending" : heading.matches(".words") || name === "Rank";
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      const body = table.tBodies[0];
      const rows = [...body.rows].map((row) => ({ row, key: sortKey(row.cells[column]) }));
      rows.sort((a, b) => compare(a.key, b.key, ascending ? 1 : -1));
      body.replaceChildren(...rows.map(({ row }) => row));
    });
  });
}

function addFilter(box) {
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter rows" });
  input.setAttribute("aria-label", "Filter rows");
  const message = document.createElement("p");
  message.setAttribute("role", "status");
  box.prepend(input);
  box.querySelector(".scroll").after(message);
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    const rows = [...box.querySelector("tbody").rows];
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    message.textContent = rows.every((row) => row.hidden) ? "No row matches the filter." : "";
  });
}

document.querySelectorAll("[data-sort] table").forEach(addSorting);
document.querySelectorAll("[data-filter]").forEach(addFilter);
