const PLOTLY_CONFIG = {
  responsive: true,
  displaylogo: false,
  // Hides the button that would upload the chart.
  showSendToCloud: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d"],
};
const TOOLTIP_OFFSET = 14;
// A chart takes its width from its container, so these run after the page layout is complete.
const drawCallbacks = [];

// The counterpart of `freeride.report.literal`.
function escapeLabel(label, maxLength = Infinity) {
  const characters = [...label];
  const isTooLong = characters.length > maxLength;
  const text = isTooLong ? `${characters.slice(0, maxLength - 1).join("")}…` : label;
  return text.replace(/[&<>$%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function decodeHoverText(markup) {
  const source = `<body>${markup.replaceAll("<br>", "\n")}`;
  return new DOMParser().parseFromString(source, "text/html").body.textContent;
}

// A Plotly chart with an HTML tooltip. Plotly's own does not wrap, so a narrow chart clips it.
class ChartView {
  plot = createElement("div");
  tooltip = createElement("div", { className: "tooltip", role: "tooltip", hidden: true });
  element = createElement("div", { className: "chart" }, this.plot, this.tooltip);
  // Returns the tooltip text for a point of a trace whose `hoverinfo` is "text".
  formatTooltip = ({ hovertext, text }) => decodeHoverText(String(hovertext ?? text ?? ""));

  // Draws the result of `createFigure()`, then calls `onReady`. Plotly events exist from then on.
  constructor(createFigure, onReady = () => {}) {
    this.createFigure = createFigure;
    // Plotly would zoom on a swipe. Without touch events, a tap still arrives as mouse events.
    this.element.addEventListener("touchstart", (event) => event.stopPropagation(), {
      capture: true,
      passive: true,
    });
    drawCallbacks.push(async () => {
      await this.draw();
      this.plot.on("plotly_hover", (event) => this.#showTooltip(event));
      this.plot.on("plotly_unhover", () => (this.tooltip.hidden = true));
      onReady();
    });
  }

  draw() {
    const { data, layout } = this.createFigure();
    const traces = data.map((trace) =>
      trace.hoverinfo === "text" ? { ...trace, hoverinfo: "none", hasTooltip: true } : trace,
    );
    this.tooltip.hidden = true;
    return Plotly.react(this.plot, traces, { ...layout, template: report.template }, PLOTLY_CONFIG);
  }

  #showTooltip({ points: [point], event }) {
    if (!point.data?.hasTooltip) return;
    const { tooltip } = this;
    Object.assign(tooltip, { textContent: this.formatTooltip(point), hidden: false });
    const bounds = this.element.getBoundingClientRect();
    const left = event.clientX - bounds.left - tooltip.offsetWidth / 2;
    const offsetAbove = tooltip.offsetHeight + TOOLTIP_OFFSET;
    const offset = event.clientY > offsetAbove ? -offsetAbove : TOOLTIP_OFFSET;
    tooltip.style.left = `${Math.max(Math.min(left, bounds.width - tooltip.offsetWidth), 0)}px`;
    tooltip.style.top = `${event.clientY - bounds.top + offset}px`;
  }
}

function createChart({ figure }) {
  return new ChartView(() => figure).element;
}
