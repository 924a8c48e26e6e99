// Where each box goes and what colour it has, for the canvas and for a saved SVG alike.
import { invertedGraph, topDownGraph } from "./boxes.js";
import { memo } from "./memo.js";
import { along, functionColour, mix } from "./palette.js";
import { isCode } from "./profile.js";
import { functionOf, isInlined } from "./tree.js";

/** @import { Box, Graph } from "./boxes.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Tally } from "./tally.js" */

/** @typedef {{box: Box, x: number, width: number}} Placed in pixels */

export const ROW_HEIGHT = 18;
const NARROWEST_BOX = 0.5;
/** A change of this much of the graph gets the strongest colour, whatever the box's own size. */
const LARGE_CHANGE = 0.02;

const cachedGraph = memo(
  /**
   * @param {Profile} profile
   * @param {Tally} tally
   * @param {Tally | null} second
   * @param {number} factor
   * @param {boolean} isInverted
   */
  (profile, tally, second, factor, isInverted) =>
    (isInverted ? invertedGraph : topDownGraph)(profile, tally, second, factor),
);

/** @param {Scene} scene */
export function graphOf({ profile, tally, comparison, waiting, view }) {
  const second = comparison?.tally ?? waiting;
  return cachedGraph(profile, tally, second, comparison?.factor ?? 0, view === "inverted");
}

/**
 * The box that the state zooms to, or its nearest ancestor that has samples now.
 * @param {Scene} scene
 */
export function zoomedBox(scene) {
  const graph = graphOf(scene);
  let box = graph.root;
  for (const frame of scene.state.zoom.split(".")) {
    const child = graph.childrenOf(box).find((each) => String(each.frame) === frame);
    if (!child) break;
    box = child;
  }
  return box;
}

/**
 * @param {Box} box
 * @returns {Box[]} from the root
 */
function ancestry(box) {
  const boxes = [box];
  for (let above = box.parent; above; above = above.parent) boxes.push(above);
  return boxes.reverse();
}

/**
 * The box as `State.zoom` names it.
 * @param {Box} box
 */
export function pathTo(box) {
  return ancestry(box).slice(1).map(({ frame }) => frame).join(".");
}

/**
 * @param {Graph} graph
 * @param {Box} zoomed
 * @param {number} width
 * @returns {Placed[][]} by depth, from left to right
 */
export function layOut(graph, zoomed, width) {
  const rows = ancestry(zoomed).map((box) => [{ box, x: 0, width }]);
  const scale = width / zoomed.width;
  for (;;) {
    const row = [];
    for (const parent of rows[rows.length - 1]) {
      let x = parent.x;
      for (const box of graph.childrenOf(parent.box)) {
        if (box.width * scale >= NARROWEST_BOX) row.push({ box, x, width: box.width * scale });
        x += box.width * scale;
      }
    }
    if (!row.length) return rows;
    rows.push(row);
  }
}

/**
 * @param {Scene} scene
 * @param {Box} box
 */
export function functionIn({ profile }, { frame }) {
  return profile.functions[functionOf(frame)];
}

/**
 * From -1 to 1. A box's own change counts, less so the smaller it is, as it is then mostly noise.
 * @param {Box} box
 * @param {number} factor
 * @param {Box} zoomed
 */
function changeIn({ value, other }, factor, zoomed) {
  const before = other * factor;
  const change = (value - before) / Math.max(value, before);
  const size = Math.abs(value - before) / (LARGE_CHANGE * zoomed.width);
  return change * Math.min(1, 0.35 + Math.sqrt(size));
}

/**
 * @param {Scene} scene
 * @param {Box} box
 * @param {Box} zoomed
 */
export function boxColour(scene, box, zoomed) {
  const { palette, comparison, matches, waiting } = scene;
  if (matches?.functions[functionOf(box.frame)]) return palette.match;
  const fn = functionIn(scene, box);
  let colour = functionColour(palette, fn, isInlined(box.frame));
  if (comparison) {
    colour = along(palette.change, (1 + changeIn(box, comparison.factor, zoomed)) / 2);
  } else if (waiting && isCode(fn)) {
    const cold = fn.kind === "kernel" ? palette.waiting.kernel : palette.waiting.user;
    colour = mix(colour, cold, (0.93 * box.other) / box.value);
  }
  return matches || box.depth < zoomed.depth ? mix(colour, palette.panel, 0.45) : colour;
}
