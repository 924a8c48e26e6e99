// Saves what the flame graph shows. The browser writes the file; nothing is sent anywhere.
import { element } from "./dom.js";
import { amountFacts } from "./flame_details.js";
import { ROW_HEIGHT, boxColour, functionIn, graphOf, layOut, zoomedBox } from "./flame_layout.js";
import { LABEL_INSET, NARROWEST_LABELLED, labelFont } from "./flame_view.js";
import { formatRange } from "./format.js";
import { remembered } from "./memo.js";
import { css, inkOn } from "./palette.js";
import { FONT_FAMILY, fitText } from "./surface.js";
import { functionOf, isInlined } from "./tree.js";

/** @import { Scene } from "./scene.js" */

const SVG_WIDTH = 1200;
const MARGIN = 10;
const HEADING_HEIGHT = 34;

/**
 * @param {Scene} scene
 * @param {string} extension
 * @param {Blob} contents
 */
function download({ profile }, extension, contents) {
  const link = element("a", "");
  link.href = URL.createObjectURL(contents);
  link.download = `${profile.recording.name.replace(/\.\w+$/, "")}.${extension}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/**
 * One line a stack, as `unspool export` writes them. A comparison has the baseline's count first,
 * as FlameGraph's difffolded.pl does.
 * @param {Scene} scene
 */
export function saveFolded(scene) {
  const { profile, tally, comparison } = scene;
  const { parents, frames } = profile.tree;
  const names = profile.functions.map(({ name }) => name.replaceAll(";", ":"));
  const sides = comparison ? [comparison.tally, tally] : [tally];
  /** @type {Map<string, number[]>} */
  const stacks = new Map();
  for (const leaf of graphOf(scene).stacksOf(zoomedBox(scene))) {
    const stack = [];
    for (let node = leaf; node; node = parents[node]) stack.push(names[functionOf(frames[node])]);
    const counts = remembered(stacks, stack.reverse().join(";"), () => sides.map(() => 0));
    sides.forEach(({ self }, side) => (counts[side] += self[leaf]));
  }
  const lines = [...stacks].map(([stack, counts]) => `${stack} ${counts.join(" ")}\n`);
  download(scene, "folded", new Blob(lines, { type: "application/octet-stream" }));
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, typeof value === "number" ? String(+value.toFixed(2)) : value);
  }
  made.append(...children);
  return made;
}

/** @param {Scene} scene */
function svgHeading({ profile, state, event, scale, tally, comparison }) {
  const baseline = [profile.base?.name, state.baseline && formatRange(state.baseline)];
  const parts = [
    profile.recording.name,
    event?.name,
    state.range && formatRange(state.range),
    scale.long(tally.sum),
    comparison && `against ${baseline.filter(Boolean).join(", ")}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {Scene} scene */
export function saveSvg(scene) {
  const { palette } = scene;
  const ruler = element("canvas", "").getContext("2d");
  if (!ruler) return;
  const zoomed = zoomedBox(scene);
  const rows = layOut(graphOf(scene), zoomed, SVG_WIDTH - 2 * MARGIN);
  const height = HEADING_HEIGHT + rows.length * ROW_HEIGHT + MARGIN;
  const picture = svg(
    "svg",
    { width: SVG_WIDTH, height, viewBox: `0 0 ${SVG_WIDTH} ${height}`, "font-family": FONT_FAMILY },
    svg("rect", { width: SVG_WIDTH, height, fill: css(palette.panel) }),
    svg("text", { x: MARGIN, y: 22, "font-size": 14, fill: css(palette.text) }, svgHeading(scene)),
  );
  for (const placed of rows.flat()) {
    const { box } = placed;
    const { name, label } = functionIn(scene, box);
    const colour = boxColour(scene, box, zoomed);
    const [x, y] = [MARGIN + placed.x, HEADING_HEIGHT + box.depth * ROW_HEIGHT];
    const width = placed.width - Math.min(1, placed.width / 4);
    const facts = amountFacts(scene, box).map((fact) => fact.join(": "));
    const group = svg(
      "g",
      { "font-size": 11.5, "font-style": isInlined(box.frame) ? "italic" : "normal" },
      svg("title", {}, [name, ...facts].join("\n")),
      svg("rect", { x, y, width, height: ROW_HEIGHT - 1, fill: css(colour) }),
    );
    if (placed.width >= NARROWEST_LABELLED) {
      ruler.font = labelFont(box.frame);
      const shown = fitText(ruler, label, placed.width - 2 * LABEL_INSET);
      group.append(svg("text", { x: x + LABEL_INSET, y: y + 13, fill: css(inkOn(colour)) }, shown));
    }
    picture.append(group);
  }
  // These two are well-formed UTF-8, but XML forbids them.
  const text = new XMLSerializer().serializeToString(picture).replace(/[\ufffe\uffff]/g, "\ufffd");
  download(scene, "svg", new Blob([text], { type: "image/svg+xml" }));
}
