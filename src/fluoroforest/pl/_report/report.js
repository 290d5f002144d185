for (const input of document.querySelectorAll("input[data-searches]")) {
  input.addEventListener("input", () => {
    const wanted = input.value.trim().toLowerCase();
    for (const item of document.getElementById(input.dataset.searches).querySelectorAll("[data-name]")) {
      item.hidden = !item.dataset.name.toLowerCase().includes(wanted);
    }
  });
}

for (const header of document.querySelectorAll(".numbers thead th")) {
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const cell = (row) => row.cells[header.cellIndex];
    const isNumeric = [...body.rows].some((row) => cell(row).dataset.value);
    const descending = header.ariaSort ? header.ariaSort === "ascending" : isNumeric;
    const sign = descending ? -1 : 1;
    // A missing number comes last in either direction.
    const byNumber = (a, b) => !a.dataset.value - !b.dataset.value || sign * (a.dataset.value - b.dataset.value) || 0;
    const byText = (a, b) => sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    body.append(...[...body.rows].sort((a, b) => (isNumeric ? byNumber : byText)(cell(a), cell(b))));
    for (const other of header.parentElement.cells) other.ariaSort = null;
    header.ariaSort = descending ? "descending" : "ascending";
  });
}

for (const map of document.querySelectorAll(".maps figure")) {
  map.addEventListener("click", () => {
    map.classList.toggle("large");
    map.scrollIntoView({ block: "center" });
  });
}
