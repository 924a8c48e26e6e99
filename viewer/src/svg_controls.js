// Zoom and search for the image of `export --format svg`, which is whole without them.

/**
 * @typedef {object} Box
 * @property {SVGGElement} group
 * @property {SVGRectElement} rect
 * @property {Element} text
 * @property {string} name
 * @property {string} label
 * @property {number} left In the unit of `weight`.
 * @property {number} weight
 * @property {number} y
 */

// As in src/export/svg.c.
const MARGIN = 10;
const GRAPH_WIDTH = 1180;
const LETTER_WIDTH = 6.7;
const PADDING = 3;
const BASELINE = 11;
const LEAST_LETTERS = 3;

/** @param {Element} parent */
function addText(parent) {
  return parent.appendChild(document.createElementNS(parent.namespaceURI, "text"));
}

/**
 * @param {SVGGElement} group
 * @returns {Box}
 */
function readBox(group) {
  const rect = /** @type {SVGRectElement} */ (group.querySelector("rect"));
  const title = group.querySelector("title")?.textContent ?? "";
  const name = title.slice(0, title.lastIndexOf(" ("));
  return {
    group,
    rect,
    text: group.querySelector("text") ?? addText(group),
    name,
    label: group.querySelector("desc")?.textContent ?? name,
    left: Number(group.dataset.left),
    weight: Number(group.dataset.weight),
    y: Number(rect.getAttribute("y")),
  };
}

// Callers come before their callees, and those from left to right.
const boxes = [...document.querySelectorAll("g")].map(readBox);
const hint = addText(document.documentElement);
let pattern = "";

/**
 * @param {string} label
 * @param {number} width
 */
function fit(label, width) {
  const room = Math.floor((width - 2 * PADDING) / LETTER_WIDTH);
  const letters = [...label];
  if (room < LEAST_LETTERS) return "";
  return letters.length <= room ? label : `${letters.slice(0, room - 1).join("")}…`;
}

/** @param {Box} focus */
function zoom(focus) {
  const scale = GRAPH_WIDTH / (focus.weight || 1);
  for (const box of boxes) {
    const left = Math.max(box.left - focus.left, 0);
    const right = Math.min(box.left + box.weight - focus.left, focus.weight);
    box.group.style.display = right > left ? "" : "none";
    if (right <= left) continue;
    box.group.style.opacity = box.y > focus.y ? "0.6" : "";
    box.rect.setAttribute("x", String(MARGIN + left * scale));
    box.rect.setAttribute("width", String((right - left) * scale));
    box.text.setAttribute("x", String(MARGIN + left * scale + PADDING));
    box.text.setAttribute("y", String(box.y + BASELINE));
    box.text.textContent = fit(box.label, (right - left) * scale);
  }
}

/**
 * A pasted name matches itself, even if it is no regular expression.
 * @param {string} name
 */
function matches(name) {
  try {
    return name.includes(pattern) || new RegExp(pattern).test(name);
  } catch {
    return false;
  }
}

/** @param {string} wanted */
function search(wanted) {
  pattern = wanted;
  let matched = 0;
  let countedUpTo = 0;
  for (const box of boxes.slice(1)) {
    const isMatch = pattern !== "" && matches(box.name);
    box.rect.style.fill = isMatch ? "#ffe63c" : "";
    if (isMatch && box.left >= countedUpTo) {
      matched += box.weight;
      countedUpTo = box.left + box.weight;
    }
  }
  const share = ((100 * matched) / (boxes[0].weight || 1)).toFixed(2);
  hint.textContent = pattern ? `${share}% match; Esc resets` : "Click to zoom; / searches";
}

function ask() {
  search(prompt("Functions that match this regular expression:", pattern) ?? pattern);
}

hint.setAttribute("id", "hint");
hint.setAttribute("x", String(MARGIN + GRAPH_WIDTH));
hint.setAttribute("y", "36");
hint.setAttribute("text-anchor", "end");
hint.addEventListener("click", ask);
for (const box of boxes) box.group.addEventListener("click", () => zoom(box));
document.addEventListener("keydown", (event) => {
  if (event.key === "/") {
    event.preventDefault();
    ask();
  } else if (event.key === "Escape") {
    zoom(boxes[0]);
    search("");
  }
});
search("");
