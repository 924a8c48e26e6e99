// What is said about the flame graph in words: a box's tooltip, and the legend.
import { element, factList, swatch } from "./dom.js";
import { functionIn, graphOf } from "./flame_layout.js";
import { formatPosition, formatShare, withSign } from "./format.js";
import { TINT, along, css, gradient, mix } from "./palette.js";
import { isCode } from "./profile.js";
import { isInlined } from "./tree.js";

/** @import { Box } from "./boxes.js" */
/** @import { Fact } from "./dom.js" */
/** @import { Colour } from "./palette.js" */
/** @import { Scene } from "./scene.js" */

const LONGEST_TITLE = 600;
const LINES_SHOWN = 3;
const KIND_NAMES = {
  root: "",
  thread: "thread name",
  cut: "",
  user: "",
  kernel: "kernel",
  jit: "JIT",
};

/**
 * How an amount differs from the baseline's: in points of share, or in its own unit.
 * @param {Scene} scene
 * @param {number} value
 * @param {number} before
 */
export function describeChange({ comparison, tally, scale }, value, before) {
  if (!comparison || comparison.isAbsolute) return withSign(value - before, scale.short);
  const change = value / (tally.sum || 1) - before / (comparison.tally.sum || 1);
  return withSign(change, (share) => formatShare(share, 1));
}

/**
 * @param {Scene} scene
 * @param {Box} box
 * @returns {Fact[]}
 */
export function amountFacts(scene, box) {
  const { scale, tally, comparison, waiting } = scene;
  const amount = (/** @type {number} */ value, whole = tally.sum) =>
    `${scale.long(value)} (${formatShare(value, whole)})`;
  /** @type {Fact[]} */
  const facts = [["Total", amount(box.value)]];
  if (comparison) {
    facts.push(["Baseline", amount(box.other, comparison.tally.sum)]);
    facts.push(["Change", describeChange(scene, box.value, box.other)]);
  } else if (waiting) {
    facts.push(["Running", amount(box.value - box.other)], ["Waiting", amount(box.other)]);
  }
  if (scene.view !== "inverted" && isCode(functionIn(scene, box))) {
    facts.push(["Self", amount(tally.self[box.first])]);
  }
  return facts;
}

/**
 * The function's details have the whole path.
 * @param {string} path
 */
function withoutOuterFolders(path) {
  const parts = path.split("/");
  return parts.length > 4 ? ["…", ...parts.slice(-2)].join("/") : path;
}

/**
 * @param {Scene} scene
 * @param {Box} box
 */
function busiestLines(scene, box) {
  const lines = [...graphOf(scene).linesOf(box)]
    .filter(([position]) => scene.profile.positions[position].file)
    .sort((a, b) => b[1] - a[1]);
  const shown = lines.slice(0, LINES_SHOWN).map(([position, value]) => {
    const share = lines.length > 1 ? ` (${formatShare(value, box.value)})` : "";
    const path = formatPosition(scene.profile.positions[position]);
    return element("div", "", withoutOuterFolders(path) + share);
  });
  return shown.length ? element("div", "", ...shown) : "";
}

/**
 * @param {Scene} scene
 * @param {Box} box
 */
export function describeBox(scene, box) {
  const { name, kind, detail, lacksSymbol } = functionIn(scene, box);
  const title = name.length > LONGEST_TITLE ? `${name.slice(0, LONGEST_TITLE)}…` : name;
  const kinds = [KIND_NAMES[kind], isInlined(box.frame) && "inlined", lacksSymbol && "no symbol"];
  return [
    element("h2", "", title),
    factList([
      ...amountFacts(scene, box),
      [kind === "cut" ? "Cut short" : "Binary", detail],
      ["Source", busiestLines(scene, box)],
      ["Frame", kinds.filter(Boolean).join(", ")],
    ]),
  ];
}

/**
 * @param {string} low
 * @param {Colour[]} stops
 * @param {string} high
 */
export function rampLegend(low, stops, high) {
  const bar = swatch(gradient(stops));
  bar.classList.add("ramp");
  return element("span", "", low, bar, high);
}

/** @param {Scene} scene */
export function flameLegend({ palette, comparison, waiting }) {
  if (comparison) {
    return [
      rampLegend("Less than in the baseline", palette.change, "more"),
      element("span", "", "Width is both sides together"),
    ];
  }
  const user = along(palette.frames.user, 0.5);
  /** @type {[string, Colour][]} */
  const entries = [
    ["User", user],
    ["Inlined", mix(user, palette.inlined, TINT)],
    ["No symbol", mix(user, palette.unnamed, TINT)],
    ["Kernel", palette.frames.kernel[0]],
    ["JIT", palette.frames.jit[0]],
    ["Cut stack", palette.frames.cut[0]],
  ];
  if (waiting) entries.push(["Waiting", palette.waiting.user]);
  return entries.map(([label, colour]) => element("span", "", swatch(css(colour)), label));
}
