const INITIAL_DEPTH = 3;
const MAX_LEGEND_CLASSES = 40;
// The pixels that the fold symbol and a scroll bar need beside a node.
const END_MARGIN = 30;
// A long condition keeps its end, which says where missing values go.
const [CONDITION_HEAD_LENGTH, CONDITION_TAIL_LENGTH] = [48, 24];

function abbreviateCondition(condition) {
  const characters = [...condition];
  if (characters.length <= CONDITION_HEAD_LENGTH + CONDITION_TAIL_LENGTH + 3) return condition;
  const head = characters.slice(0, CONDITION_HEAD_LENGTH).join("");
  return `${head} … ${characters.slice(-CONDITION_TAIL_LENGTH).join("")}`;
}

function createDiagram({ classes, colors, nodes }) {
  const children = nodes.map(() => []);
  nodes.forEach(([parent], index) => parent >= 0 && children[parent].push(index));
  const formatPercent = (count, total) => `${((100 * count) / total).toFixed(1)}%`;
  // The list item of each visible node. Children are created on expansion, so the size of the tree
  // does not affect the load time.
  const subtrees = new Map();
  const expandedNodes = new Set();
  // The last clicked node, which stays in view when a level is folded or unfolded.
  let anchorIndex = 0;

  function createSwatch(className, classIndex) {
    const swatch = createElement("span", { className });
    swatch.style.background = colors[classIndex];
    return swatch;
  }

  function createCard(index) {
    const [, condition, prediction, rowCount, counts, isTruncated] = nodes[index];
    const segments = counts.map(([classIndex, count]) => {
      const segment = createSwatch("segment", classIndex);
      segment.style.width = formatPercent(count, rowCount);
      return segment;
    });
    const correctCount = counts.find(([classIndex]) => classIndex === prediction)?.[1] ?? 0;
    const accuracy = `${formatPercent(correctCount, rowCount)} of ${formatInteger(rowCount)}`;
    const contents = [
      createElement("span", { className: "condition" }, abbreviateCondition(condition)),
      createElement("span", { className: "distribution" }, ...segments),
      createElement(
        "span",
        { className: "prediction" },
        createSwatch("dot", prediction),
        createElement("span", { className: "name" }, classes[prediction]),
        createElement("span", {}, accuracy),
      ),
    ];
    const className = isTruncated ? "node truncated" : "node";
    if (!children[index].length) return createElement("div", { className }, ...contents);
    const onclick = () => toggleNode(index);
    return createElement("button", { className, onclick, ariaExpanded: "false" }, ...contents);
  }

  function showDetails(index) {
    const [, , prediction, rowCount, counts] = nodes[index];
    const conditions = [];
    for (let node = index; node > 0; node = nodes[node][0]) conditions.unshift(nodes[node][1]);
    const countTexts = counts.map(
      ([classIndex, count]) =>
        `${classes[classIndex]}: ${formatInteger(count)} (${formatPercent(count, rowCount)})`,
    );
    const createList = (tag, texts) =>
      createElement(tag, {}, ...texts.map((text) => createElement("li", {}, text)));
    dialog.replaceChildren(
      createElement(
        "div",
        { className: "toolbar" },
        createElement("h3", {}, `Predicts ${classes[prediction]}`),
        createButton("Close", () => dialog.close()),
      ),
      createList("ol", index ? conditions : [nodes[0][1]]),
      createList("ul", countTexts),
    );
    dialog.showModal();
  }

  function createSubtree(index) {
    const detailsButton = createButton("i", () => showDetails(index), {
      className: "details",
      ariaLabel: "Details",
    });
    const head = createElement("div", { className: "head" }, createCard(index), detailsButton);
    subtrees.set(index, createElement("li", {}, head));
    return subtrees.get(index);
  }

  const getCard = (index) => subtrees.get(index).querySelector(".node");

  function expandNode(index) {
    expandedNodes.add(index);
    getCard(index).ariaExpanded = "true";
    subtrees.get(index).append(createElement("ul", {}, ...children[index].map(createSubtree)));
  }

  function collapseNode(index) {
    if (!expandedNodes.delete(index)) return;
    for (const child of children[index]) {
      collapseNode(child);
      subtrees.delete(child);
    }
    getCard(index).ariaExpanded = "false";
    subtrees.get(index).lastChild.remove();
  }

  function toggleNode(index) {
    anchorIndex = index;
    if (expandedNodes.has(index)) collapseNode(index);
    else expandNode(index);
    const target = expandedNodes.has(index) ? children[index][0] : index;
    getCard(target).scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  function expandLevel() {
    for (const index of [...subtrees.keys()]) {
      if (children[index].length && !expandedNodes.has(index)) expandNode(index);
    }
  }

  function collapseLevel() {
    const isLastLevel = (index) => !children[index].some((child) => expandedNodes.has(child));
    [...expandedNodes].filter(isLastLevel).forEach(collapseNode);
  }

  function changeLevel(change) {
    change();
    while (!subtrees.has(anchorIndex)) anchorIndex = nodes[anchorIndex][0];
    const anchor = subtrees.get(anchorIndex).getBoundingClientRect();
    const bounds = viewport.getBoundingClientRect();
    viewport.scrollBy(anchor.left - bounds.left, anchor.top - bounds.top);
    if (anchorIndex > 0) return;
    // Without a clicked node, show the end of the first path.
    let index = 0;
    while (expandedNodes.has(index)) index = children[index][0];
    viewport.scrollBy(getCard(index).getBoundingClientRect().right + END_MARGIN - bounds.right, 0);
  }

  const dialog = createElement("dialog", { closedBy: "any" });
  const root = createElement("ul", { className: "tree" }, createSubtree(0));
  const viewport = createElement("div", { className: "scroll" }, root);
  createRange(INITIAL_DEPTH).forEach(expandLevel);
  const legend = classes
    .slice(0, MAX_LEGEND_CLASSES)
    .map((name, classIndex) => createElement("span", {}, createSwatch("dot", classIndex), name));
  return createElement(
    "div",
    { className: "diagram" },
    createElement(
      "div",
      { className: "toolbar" },
      createElement("span", { className: "legend" }, ...legend),
      createButton("Fold a level", () => changeLevel(collapseLevel)),
      createButton("Unfold a level", () => changeLevel(expandLevel)),
    ),
    viewport,
    dialog,
  );
}
