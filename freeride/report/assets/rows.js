// The rows of a listing, with their order, filter and selection.
// Dispatches "filter" when `matches` changes, and "select" when `selection` does.
class RowModel extends EventTarget {
  // `item` is an index into `labels`. `minimums` has pairs of a column and its lower bound.
  filter = { search: "", item: undefined, itemColumn: undefined, isExact: false, minimums: [] };
  // The set of rows of a clicked dot, or null.
  selection = null;

  constructor({ columns, labels, originals, total, thresholds }) {
    super();
    Object.assign(this, { columns, labels, originals, total, thresholds });
    this.listColumns = columns.filter((column) => column.kind === "items");
    this.order = createRange(columns[0]?.values.length ?? 0);
    this.matches = [...this.order];
    for (const column of columns) {
      if (column.kind === "number") column.format = createNumberFormatter(column.values);
    }
  }

  getColumn(name) {
    return this.columns.find((column) => column.originalName === name);
  }

  // Returns the filtered and selected rows, in sort order.
  getVisibleRows() {
    const rows = this.selection ?? new Set(this.matches);
    return this.order.filter((row) => rows.has(row));
  }

  updateFilter(changes) {
    const { search, item, itemColumn, isExact, minimums } = Object.assign(this.filter, changes);
    const predicates = [
      ...minimums.map(
        ([{ values }, minimum]) => (row) => values[row] !== null && Number(values[row]) >= minimum,
      ),
      ...(search.toLowerCase().match(/\S+/g) ?? []).map((term) => this.#createTermPredicate(term)),
    ];
    if (item !== undefined) {
      const columns = itemColumn ? [itemColumn] : this.listColumns;
      const hasItem = (items) => items.includes(item) && (!isExact || items.length === 1);
      predicates.push((row) => columns.some(({ values }) => hasItem(values[row])));
    }
    this.matches = createRange(this.order.length).filter((row) =>
      predicates.every((predicate) => predicate(row)),
    );
    this.selection = null;
    this.dispatchEvent(new Event("filter"));
  }

  selectRows(rows) {
    this.selection = rows && new Set(rows);
    this.dispatchEvent(new Event("select"));
  }

  sortRows({ kind, values }, sign) {
    if (kind !== "number") {
      const texts = values.map((value) => [value].flat().map((i) => this.labels[i]).join());
      this.order.sort((a, b) => sign * collator.compare(texts[a], texts[b]));
      return;
    }
    // A string is an infinity, or an integer that a double cannot represent.
    const isBigInt = (value) => typeof value === "string" && !value.endsWith("Infinity");
    const numbers = values.map((value) => (isBigInt(value) ? BigInt(value) : Number(value)));
    this.order.sort(
      (a, b) =>
        (values[a] === null) - (values[b] === null) ||
        sign * ((numbers[a] > numbers[b]) - (numbers[a] < numbers[b])),
    );
  }

  // Numbers are searched only if there is no text.
  #createTermPredicate(term) {
    const textColumns = this.columns.filter((column) => column.kind !== "number");
    if (!textColumns.length) {
      return (row) => this.columns.some(({ values }) => String(values[row] ?? "").includes(term));
    }
    const isMatch = this.labels.map((label) => label.toLowerCase().includes(term));
    return (row) =>
      textColumns.some(({ kind, values }) =>
        kind === "text" ? isMatch[values[row]] : values[row].some((label) => isMatch[label]),
      );
  }
}

// All `values` of a column get the same number of decimals, so that their decimal points align.
function createNumberFormatter(values) {
  const magnitudes = values.filter((value) => typeof value === "number").map(Math.abs);
  const [, maximum] = computeExtent(magnitudes);
  const decimals = magnitudes.every(Number.isInteger) ? 0 : maximum < 1 ? 4 : maximum < 1e3 ? 3 : 1;
  const { format } = new Intl.NumberFormat("en", {
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
  });
  return (value) => {
    if (typeof value !== "number") return (value ?? "").replace("Infinity", "∞");
    const magnitude = Math.abs(value);
    const isOutOfRange = magnitude < 10 ** (1 - decimals) || magnitude >= 1e12;
    return decimals && magnitude && isOutOfRange ? value.toPrecision(3) : format(value);
  };
}
