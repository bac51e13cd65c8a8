// Strings in `children` become text nodes, never markup.
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createButton(label, onclick, properties = {}) {
  return createElement("button", { type: "button", onclick, ...properties }, label);
}

const formatInteger = new Intl.NumberFormat("en").format;
const collator = new Intl.Collator("en", { numeric: true });

function createRange(length) {
  return Array.from({ length }, (_, index) => index);
}

// Unlike `Math.min(...values)`, accepts more values than fit on the call stack.
function computeExtent(values) {
  return [
    values.reduce((a, b) => Math.min(a, b), Infinity),
    values.reduce((a, b) => Math.max(a, b), -Infinity),
  ];
}
