const ROWS_PER_PAGE = 15;
const MAX_CHIPS = 200;

// Returns the paginated table of `model`, a `RowModel`.
function createListing({ title }, model) {
  const { columns, labels, order, total } = model;
  if (!columns.length) return createElement("p", { className: "empty" }, "There are no rows.");
  let pageIndex = 0;

  const status = createElement("span", { className: "status", role: "status" });
  const deselectButton = createButton("Clear selected dot", () => model.selectRows(null), {
    className: "selected",
  });
  const downloadButton = createButton("Download CSV", () =>
    downloadCsv(model, `${title.toLowerCase()}.csv`),
  );
  const previousButton = createButton("Previous", () => renderPage(pageIndex - 1));
  const nextButton = createButton("Next", () => renderPage(pageIndex + 1));
  const body = createElement("tbody");
  const headers = columns.map((column, index) =>
    createCell("th", column, -1, createButton(column.name, () => sortByColumn(index))),
  );

  function createCell(tag, column, row, ...children) {
    const cell = createElement(tag, { className: column.kind }, ...children);
    cell.dataset.column = column.name;
    cellFormatters.set(cell, () => formatCell(model, column, row, "\t"));
    return cell;
  }

  function sortByColumn(index) {
    const direction = headers[index].ariaSort;
    const isDescending = direction ? direction === "ascending" : columns[index].kind === "number";
    for (const header of headers) header.ariaSort = null;
    headers[index].ariaSort = isDescending ? "descending" : "ascending";
    model.sortRows(columns[index], isDescending ? -1 : 1);
    renderPage(0);
  }

  function createChip(item) {
    const isSelected = item === model.filter.item;
    const toggleFilter = () => model.updateFilter({ item: isSelected ? undefined : item });
    const className = isSelected ? "chip selected" : "chip";
    return createButton(labels[item], toggleFilter, { className });
  }

  function createRow(row) {
    const cells = columns.map((column) => {
      const value = column.values[row];
      if (column.kind === "text") return createCell("td", column, row, labels[value]);
      if (column.kind === "number") {
        const cell = createCell("td", column, row, column.format(value));
        return Object.assign(cell, { title: value ?? "" });
      }
      const chips = value.slice(0, MAX_CHIPS).flatMap((item, index) =>
        column.eventStarts?.[row].includes(index) ? ["→ ", createChip(item)] : createChip(item),
      );
      const cell = createCell("td", column, row, ...chips);
      if (value.length > MAX_CHIPS) cell.append(`and ${formatInteger(value.length - MAX_CHIPS)} more`);
      return cell;
    });
    return createElement("tr", {}, ...cells);
  }

  function renderPage(newPageIndex) {
    const visibleRows = model.getVisibleRows();
    pageIndex = newPageIndex;
    const start = pageIndex * ROWS_PER_PAGE;
    const rows = visibleRows.slice(start, start + ROWS_PER_PAGE);
    body.replaceChildren(...rows.map(createRow));
    deselectButton.hidden = !model.selection;
    previousButton.disabled = pageIndex === 0;
    nextButton.disabled = start + ROWS_PER_PAGE >= visibleRows.length;
    const range = `${formatInteger(start + 1)}–${formatInteger(start + rows.length)}`;
    status.textContent = rows.length ? `${range} of ${formatInteger(visibleRows.length)}` : "No match";
    if (order.length < total) {
      status.append(`; this page holds ${formatInteger(order.length)} of ${formatInteger(total)}`);
    }
  }

  const controls = [downloadButton, deselectButton, status, previousButton, nextButton];
  const head = createElement("thead", {}, createElement("tr", {}, ...headers));
  const listing = createElement(
    "div",
    { className: "listing" },
    createElement("div", { className: "toolbar" }, ...controls),
    createElement("div", { className: "scroll" }, createElement("table", {}, head, body)),
  );
  model.addEventListener("filter", () => renderPage(0));
  model.addEventListener("select", () => {
    renderPage(0);
    if (model.selection) listing.parentElement.scrollIntoView({ block: "nearest" });
  });
  renderPage(0);
  return listing;
}
