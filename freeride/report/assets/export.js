// Rows as text for spreadsheets, with the escaping of freeride's .csv files.

function escapeFormula(text) {
  const isNumber = /^[+-](\d+\.?\d*|\.\d+)$/.test(text);
  return /^[=+\-@'\t\r]/.test(text) && !isNumber ? `'${text}` : text;
}

function formatField(text, separator) {
  const field = escapeFormula(text);
  const needsQuotes = /["\r\n]/.test(field) || field.includes(separator);
  return needsQuotes ? `"${field.replaceAll('"', '""')}"` : field;
}

// A `row` of -1 is the header.
function formatCell(model, { originalName, kind, values, eventStarts }, row, separator) {
  const getText = (label) => model.originals[label] ?? model.labels[label];
  if (row < 0) return formatField(originalName, separator);
  if (kind === "number") return String(values[row] ?? "").replace("Infinity", "inf");
  if (kind === "text") return formatField(getText(values[row]), separator);
  const escaped = eventStarts ? /[\\|>]/g : /[\\|]/g;
  const elements = values[row].map((label, index) => {
    const delimiter = eventStarts?.[row].includes(index) ? " > " : index ? "|" : "";
    return delimiter + getText(label).replace(escaped, "\\$&");
  });
  return formatField(elements.join(""), separator);
}

function downloadCsv(model, fileName) {
  // CSV readers skip blank lines, so an empty cell alone on its line needs quotes.
  const lines = [-1, ...model.getVisibleRows()].map(
    (row) => model.columns.map((column) => formatCell(model, column, row, ",")).join(",") || '""',
  );
  // Without a byte order mark, Excel does not decode the file as UTF-8.
  const blob = new Blob(["\ufeff", lines.join("\n"), "\n"], { type: "text/csv" });
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Maps each table cell element to a function that returns its text for the clipboard.
const cellFormatters = new WeakMap();

function isTextSelected(range, element) {
  const overlap = new Range();
  overlap.selectNodeContents(element);
  if (range.compareBoundaryPoints(Range.START_TO_START, overlap) > 0) {
    overlap.setStart(range.startContainer, range.startOffset);
  }
  if (range.compareBoundaryPoints(Range.END_TO_END, overlap) < 0) {
    overlap.setEnd(range.endContainer, range.endOffset);
  }
  return overlap.toString() !== "";
}

// Returns whole rows if the selection spans several cells, and one cell if it spans several items.
function formatSelection(selection) {
  const ranges = createRange(selection.rangeCount).map((index) => selection.getRangeAt(index));
  const findSelected = (selector) =>
    [...document.querySelectorAll(selector)].filter((element) =>
      ranges.some((range) => isTextSelected(range, element)),
    );
  const formatCells = (cells) => [...cells].map((cell) => cellFormatters.get(cell)()).join("\t");
  const cells = findSelected("th, td");
  if (cells.length > 1) return findSelected("tr").map((row) => formatCells(row.cells)).join("\n");
  if (findSelected(".chip").length > 1) return formatCells(cells);
  const lines = selection.toString().trim().split("\n");
  return lines.map((line) => formatField(line, "\t")).join("\n");
}

document.addEventListener("copy", (event) => {
  if (event.target instanceof HTMLInputElement || getSelection().isCollapsed) return;
  event.clipboardData.setData("text/plain", formatSelection(getSelection()));
  event.preventDefault();
});
