const report = JSON.parse(document.getElementById("data").textContent);
const PANEL_FACTORIES = {
  chart: createChart,
  scatter: createScatter,
  graph: createGraph,
  listing: createListing,
  diagram: createDiagram,
};

function createPanel(panel, ...contents) {
  return createElement(
    "section",
    { className: panel.wide ? "panel wide" : "panel" },
    createElement("h3", {}, panel.title),
    createElement("p", { className: "note" }, panel.note),
    ...contents,
  );
}

// A filter form precedes the first panel that it applies to: a linked chart, or else its listing.
function createPanels(panels) {
  const listings = panels.filter((panel) => panel.kind === "listing");
  const models = new Map(listings.map((listing) => [listing, new RowModel(listing)]));
  const modelsWithForm = new Set();
  return panels.flatMap((panel) => {
    const isLinked = "fields" in panel;
    const model = models.get(isLinked ? listings[0] : panel);
    if (isLinked && !model.order.length) return [];
    const content = PANEL_FACTORIES[panel.kind](panel, model);
    if (!model?.order.length || modelsWithForm.has(model)) return createPanel(panel, content);
    modelsWithForm.add(model);
    const form = createFilterForm(model);
    if (!isLinked) return createPanel(panel, form, content);
    const filterPanel = { title: "Filters", note: "For the charts and the table.", wide: true };
    return [createPanel(filterPanel, form), createPanel(panel, content)];
  });
}

function createSection({ facts, panels }) {
  const tiles = facts.map(([name, value]) =>
    createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value)),
  );
  return [
    createElement("dl", { className: "facts" }, ...tiles),
    createElement("div", { className: "panels" }, ...createPanels(panels)),
  ];
}

function createPairList(className, pairs) {
  const elements = pairs.map(([name, value]) =>
    createElement("span", {}, `${name} `, createElement("b", {}, value)),
  );
  return createElement("p", { className }, ...elements);
}

const filterNotice = createElement(
  "p",
  { className: "notice filtered" },
  createElement("b", {}, "Filtered report: "),
  `${report.filters.join("; ")}. All figures describe only the matching rows.`,
);
const notes = createElement(
  "details",
  { className: "notice", open: report.notes.length < 3 },
  createElement("summary", {}, "Notes from the run"),
  createElement("pre", {}, report.notes.join("\n")),
);
const brand = createElement("b", {}, "freeride");
document.querySelector("main").append(
  createElement(
    "header",
    {},
    createElement("p", { className: "brand" }, brand, ` ${report.plugin}`),
    createElement("h1", {}, report.result.title),
    createPairList("sources", report.sources),
    createPairList("options", report.options),
  ),
  ...(report.filters.length ? [filterNotice] : []),
  ...(report.notes.length ? [notes] : []),
  ...createSection(report.result),
  ...(report.costs
    ? [createElement("h2", {}, report.costs.title), ...createSection(report.costs)]
    : [createElement("p", { className: "notice" }, report.noCosts)]),
);
Promise.all(drawCallbacks.map((draw) => draw())).then(() => (document.body.dataset.ready = "yes"));
