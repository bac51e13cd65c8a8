// Returns the form that edits the filter of `model`, a `RowModel`.
function createFilterForm(model) {
  const { labels, listColumns } = model;
  const items = [...new Set(listColumns.flatMap((column) => column.values.flat()))];
  items.sort((a, b) => collator.compare(labels[a], labels[b]));

  function createSelect(placeholder, names) {
    const select = createElement("select");
    for (const name of [placeholder, ...names]) select.add(new Option(name));
    return select;
  }

  function createMinimumInput({ values, format }) {
    const extent = computeExtent(values.filter((value) => typeof value === "number"));
    const placeholder = extent.map(format).join("–");
    return createElement("input", { type: "number", step: "any", placeholder });
  }

  function createField(title, control) {
    control.ariaLabel = title;
    return createElement("label", { className: control.type }, title, control);
  }

  const searchInput = createElement("input", { type: "search" });
  const itemSelect = createSelect("Any item", items.map((item) => labels[item]));
  const columnSelect = createSelect("in any column", listColumns.map(({ name }) => `in ${name}`));
  const exactCheckbox = createElement("input", { type: "checkbox", disabled: true });
  const minimumInputs = model.thresholds
    .map((name) => model.getColumn(name))
    .map((column) => [column, createMinimumInput(column)]);

  function applyFilter() {
    model.updateFilter({
      search: searchInput.value,
      item: items[itemSelect.selectedIndex - 1],
      itemColumn: listColumns[columnSelect.selectedIndex - 1],
      isExact: exactCheckbox.checked,
      minimums: minimumInputs
        .filter(([, input]) => input.value)
        .map(([column, input]) => [column, input.valueAsNumber]),
    });
  }

  // Clicking an item in the table also changes the filter.
  model.addEventListener("filter", () => {
    itemSelect.selectedIndex = items.indexOf(model.filter.item) + 1;
    exactCheckbox.disabled = model.filter.item === undefined;
  });
  const form = createElement(
    "form",
    { className: "filters", oninput: applyFilter, onsubmit: (event) => event.preventDefault() },
    createField("Search", searchInput),
  );
  if (listColumns.length) form.append(createField("Item", itemSelect));
  if (listColumns.length > 1) form.append(createField("Column", columnSelect));
  if (listColumns.length) form.append(createField("Exactly this item", exactCheckbox));
  form.append(
    ...minimumInputs.map(([{ name }, input]) => createField(`Minimum ${name}`, input)),
    createButton("Clear filters", () => {
      form.reset();
      applyFilter();
    }),
  );
  return form;
}
