// Charts of the filtered rows of a `RowModel`. Their styles come from linked.py.

// A row within this many pixels of a dot joins it, so that no dot hides another.
const MERGE_RADIUS = 5;
// The approximate pixels that axes and the color bar take from a chart.
const [HORIZONTAL_MARGIN, VERTICAL_MARGIN] = [130, 70];
const [LAYOUT_ITERATIONS, EDGE_SEGMENTS] = [8, 11];

// `createFigure(rows, view)` gets the matching rows by descending color. It sets the `dots` of one
// trace: for each point, its rows.
function createLinkedChart({ figure, fields }, model, createFigure, onReady = () => {}) {
  const colors = model.getColumn(fields.color).values;
  const [cmin, cmax] = computeExtent(colors);
  const getRows = (point) => point.data.dots?.[point.pointNumber];
  const view = new ChartView(
    () => {
      const rows = model.matches.toSorted((a, b) => colors[b] - colors[a]);
      const result = createFigure(structuredClone(figure), rows, view);
      const { dots, marker } = result.data.find((trace) => trace.dots);
      Object.assign(marker, { cmin, cmax, color: dots.map(([row]) => colors[row]) });
      return result;
    },
    () => {
      view.plot.on("plotly_click", ({ points: [point] }) => {
        if (getRows(point)) model.selectRows(getRows(point));
      });
      onReady(view);
      model.addEventListener("filter", () => view.draw());
    },
  );
  const formatDefault = view.formatTooltip;
  view.formatTooltip = (point) =>
    getRows(point) ? formatDot(model, getRows(point), fields) : formatDefault(point);
  return view.element;
}

function formatDot(model, [row, ...otherRows], { x, y, size, color }) {
  const sides = model.listColumns.map(({ values }) =>
    values[row].map((item) => model.labels[item]).join(" + "),
  );
  const measures = [...new Set([x, y, size, ...model.thresholds, color])]
    .filter(Boolean)
    .map((name) => model.getColumn(name))
    .map(({ name, values, format }) => `${name} ${format(values[row])}`);
  const footer = otherRows.length ? [`and ${formatInteger(otherRows.length)} more at this dot`] : [];
  return [sides.join(" → "), measures.join(", "), ...footer].join("\n");
}

// Groups `rows` into dots on a grid of pixels. The first row of a dot gives its position.
// `getX` and `getY` map a row to [0, 1] if it is visible.
function mergeRows(rows, getX, getY, width, height) {
  const dots = [];
  const stride = width + 1 + 2 * MERGE_RADIUS;
  const dotByPixel = new Int32Array(stride * (height + 1 + 2 * MERGE_RADIUS)).fill(-1);
  const steps = createRange(2 * MERGE_RADIUS + 1).map((step) => step - MERGE_RADIUS);
  const discOffsets = steps.flatMap((dy) =>
    steps.filter((dx) => Math.hypot(dx, dy) <= MERGE_RADIUS).map((dx) => dy * stride + dx),
  );
  for (const row of rows) {
    const [x, y] = [getX(row), getY(row)];
    if (!(x >= 0 && x <= 1 && y >= 0 && y <= 1)) continue;
    const pixel =
      (Math.round(y * height) + MERGE_RADIUS) * stride + Math.round(x * width) + MERGE_RADIUS;
    if (dotByPixel[pixel] < 0) {
      for (const offset of discOffsets) {
        if (dotByPixel[pixel + offset] < 0) dotByPixel[pixel + offset] = dots.length;
      }
      dots.push([]);
    }
    dots[dotByPixel[pixel]].push(row);
  }
  return dots;
}

// Returns Plotly's `dtick`: automatic, at 1, 2 and 5 of each decade, or at powers of ten.
function chooseLogTicks(decadeCount, width) {
  if (decadeCount < 1) return undefined;
  return width / decadeCount > 150 ? "D2" : 1;
}

function createScatter(panel, model) {
  const [xs, ys] = [panel.fields.x, panel.fields.y].map((name) => model.getColumn(name).values);
  // Plotly gives the range of a logarithmic axis as logarithms.
  const coordinates = { xaxis: panel.fields.log_x ? xs.map(Math.log10) : xs, yaxis: ys };
  let zoomRanges = {};

  function createFigure({ data: [trace], layout }, rows, view) {
    const width = Math.max(view.plot.clientWidth - HORIZONTAL_MARGIN, 1);
    const [getX, getY] = Object.entries(coordinates).map(([axis, values]) => {
      if (zoomRanges[axis]) layout[axis].range = [...zoomRanges[axis]];
      const [low, high] = zoomRanges[axis] ?? computeExtent(rows.map((row) => values[row]));
      if (layout[axis].type === "log") layout[axis].dtick = chooseLogTicks(high - low, width);
      return (row) => (values[row] - low) / (high - low || 1);
    });
    // The last points are drawn on top.
    trace.dots = mergeRows(rows, getX, getY, width, layout.height - VERTICAL_MARGIN).reverse();
    [trace.x, trace.y] = [xs, ys].map((values) => trace.dots.map(([row]) => values[row]));
    if (trace.dots.length < 300) trace.marker.size = 9;
    return { data: [trace], layout };
  }

  return createLinkedChart(panel, model, createFigure, (view) => {
    model.addEventListener("filter", () => (zoomRanges = {}));
    // Zooming and resizing change which rows overlap.
    view.plot.on("plotly_relayout", (changes) => {
      const isAxisChange = Object.keys(changes).some((key) => /^[xy]axis\./.test(key));
      if (!isAxisChange && !changes.autosize) return;
      for (const axis of Object.keys(coordinates)) {
        const { autorange, range } = view.plot.layout[axis];
        zoomRanges[axis] = autorange ? undefined : range;
      }
      view.draw();
    });
  });
}

// Maps each key of `entries`, pairs of a key and a sort key, to an evenly spaced position.
function distributePositions(entries) {
  const sorted = entries.toSorted(([, a], [, b]) => Math.round(a * 1e9) - Math.round(b * 1e9));
  return new Map(sorted.map(([key], index) => [key, (index + 0.5) / sorted.length]));
}

// The counterpart of `_compute_graph_layout` in linked.py.
function computeGraphLayout(rows, sides) {
  const computeMean = (keys, positions) =>
    keys.length ? keys.reduce((sum, key) => sum + positions.get(key), 0) / keys.length : 0.5;
  let rowPositions = distributePositions(rows.map((row, index) => [row, index]));
  let itemPositions;
  for (let iteration = 0; iteration < LAYOUT_ITERATIONS; iteration++) {
    itemPositions = sides.map((itemLists) =>
      distributePositions(
        [...new Set(rows.flatMap((row) => itemLists[row]))].map((item) => [
          item,
          computeMean(rows.filter((row) => itemLists[row].includes(item)), rowPositions),
        ]),
      ),
    );
    rowPositions = distributePositions(
      rows.map((row) => [
        row,
        computeMean(sides[0][row], itemPositions[0]) + computeMean(sides[1][row], itemPositions[1]),
      ]),
    );
  }
  return [rowPositions, itemPositions];
}

function createGraph(panel, model) {
  const { left, right, size, count } = panel.fields;
  const [sizes, ...sides] = [size, left, right].map((name) => model.getColumn(name).values);
  const steps = createRange(EDGE_SEGMENTS + 1).map((step) => step / EDGE_SEGMENTS);

  return createLinkedChart(panel, model, ({ data, layout }, allRows, view) => {
    const [edges, points, ...itemTraces] = data;
    const rows = allRows.slice(0, count);
    const [rowPositions, itemPositions] = computeGraphLayout(rows, sides);
    const maxLabelLength = Math.min(Math.floor(view.plot.clientWidth / 22), 24);
    itemPositions.forEach((positions, side) => {
      const x = side ? 1 : -1;
      for (const row of rows) {
        const start = rowPositions.get(row);
        for (const item of sides[side][row]) {
          const rise = positions.get(item) - start;
          edges.x.push(...steps.map((step) => x * step), null);
          edges.y.push(...steps.map((step) => start + rise * step ** 2 * (3 - 2 * step)), null);
        }
      }
      const labels = [...positions.keys()].map((item) => model.labels[item]);
      const y = [...positions.values()];
      const hovertext = labels.map((label) => escapeLabel(label));
      Object.assign(itemTraces[side], { x: y.map(() => x), y, hovertext });
      const ticktext = labels.map((label) => escapeLabel(label, maxLabelLength));
      Object.assign(layout[side ? "yaxis2" : "yaxis"], { tickvals: y, ticktext });
      layout.height = Math.max(layout.height, 15 * Math.min(labels.length, 120));
    });
    const maxSize = Math.max(...rows.map((row) => sizes[row])) || 1;
    points.marker.size = rows.map((row) => 6 + 11 * Math.sqrt(sizes[row] / maxSize));
    points.dots = rows.map((row) => [row]);
    [points.x, points.y] = [rows.map(() => 0), rows.map((row) => rowPositions.get(row))];
    return { data, layout };
  });
}
