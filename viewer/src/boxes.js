// The flame graph's tree, top-down or inverted. Children are made on demand, so the work follows
// what is wide enough to draw rather than the size of the profile.
import { addTo } from "./memo.js";
import { siteTotals } from "./tally.js";

/** @import { Profile } from "./profile.js" */
/** @import { Tally } from "./tally.js" */

/**
 * @typedef {object} Box
 * @property {Box | null} parent
 * @property {number} depth
 * @property {number} frame
 * @property {number} value
 * @property {number} other its amount in the second tally: the baseline, or the waiting part
 * @property {number} width in the unit of `value`
 * @property {number} first its place in the graph's own tables
 * @property {number} end
 * @property {Box[]} [children]
 *
 * @typedef {object} Graph
 * @property {Box} root
 * @property {(box: Box) => Box[]} childrenOf
 * @property {(box: Box) => Map<number, number>} linesOf its value by position in the source
 * @property {(box: Box) => number[]} stacksOf the nodes at which its stacks end
 */

/**
 * Shows the code that only the baseline ran, too: in a comparison both sides give a box its width.
 * @param {Box | null} parent
 * @param {number} frame
 * @param {number} value
 * @param {number} other
 * @param {number} otherFactor
 * @param {number} first
 * @param {number} end
 * @returns {Box}
 */
function makeBox(parent, frame, value, other, otherFactor, first, end) {
  const depth = parent ? parent.depth + 1 : 0;
  return { parent, depth, frame, value, other, width: value + other * otherFactor, first, end };
}

/**
 * @param {number} first
 * @param {number} end
 * @param {Tally} tally
 * @param {Tally | null} second
 */
function nodesWithSelf(first, end, { self }, second) {
  const nodes = [];
  for (let node = first; node < end; node++) {
    if (self[node] || second?.self[node]) nodes.push(node);
  }
  return nodes;
}

/**
 * @param {Profile} profile
 * @param {Tally} tally
 * @param {Tally | null} second
 * @param {number} factor how much the second tally adds to a box's width
 * @returns {Graph}
 */
export function topDownGraph({ tree }, tally, second, factor) {
  /**
   * @param {Box | null} parent
   * @param {number} node
   */
  const boxOf = (parent, node) => {
    const other = second?.total[node] ?? 0;
    const end = tree.ends[node];
    return makeBox(parent, tree.frames[node], tally.total[node], other, factor, node, end);
  };
  /** @param {Box} box */
  const expand = (box) => {
    const children = [];
    for (let node = box.first + 1; node < box.end; node = tree.ends[node]) {
      if (tally.total[node] || second?.total[node]) children.push(boxOf(box, node));
    }
    return children;
  };
  /** @param {Box} box */
  const linesOf = ({ first: node }) => {
    const totals = siteTotals(tree, tally);
    /** @type {Map<number, number>} */
    const lines = new Map();
    for (let site = tree.firstSites[node]; site < tree.firstSites[node + 1]; site++) {
      addTo(lines, tree.sitePositions[site], totals[site]);
    }
    return lines;
  };
  return {
    root: boxOf(null, 0),
    childrenOf: (box) => (box.children ??= expand(box)),
    linesOf,
    stacksOf: (box) => nodesWithSelf(box.first, box.end, tally, second),
  };
}

/**
 * The innermost functions first, then their callers, widest first. A box owns a run of `leaves`;
 * expanding it sorts them by caller. `cursors` holds how far up each stack has been followed.
 * @param {Profile} profile
 * @param {Tally} tally
 * @param {Tally | null} second
 * @param {number} factor
 * @returns {Graph}
 */
export function invertedGraph({ tree, functions }, tally, second, factor) {
  const { parents, frames } = tree;
  const leaves = Uint32Array.from(nodesWithSelf(1, tree.size, tally, second));
  const cursors = leaves.slice();
  const spareLeaves = new Uint32Array(leaves.length);
  const spareCursors = new Uint32Array(leaves.length);
  const groupOfFrame = new Int32Array(2 * functions.length).fill(-1);

  /** @param {Box} box */
  const groupByFrame = (box) => {
    /** @type {Box[]} */
    const groups = [];
    for (let i = box.first; i < box.end; i++) {
      const frame = frames[cursors[i]];
      if (groupOfFrame[frame] < 0) {
        groupOfFrame[frame] = groups.push(makeBox(box, frame, 0, 0, factor, 0, 0)) - 1;
      }
      const group = groups[groupOfFrame[frame]];
      group.value += tally.self[leaves[i]];
      if (second) group.other += second.self[leaves[i]];
      group.end++;
    }
    return groups;
  };

  /** @param {Box} box */
  const expand = (box) => {
    const groups = groupByFrame(box);
    let start = box.first;
    for (const group of groups) {
      group.width = group.value + group.other * factor;
      group.first = start;
      start += group.end;
      group.end = group.first;
    }
    for (let i = box.first; i < box.end; i++) {
      const place = groups[groupOfFrame[frames[cursors[i]]]].end++;
      spareLeaves[place] = leaves[i];
      spareCursors[place] = parents[cursors[i]];
    }
    leaves.set(spareLeaves.subarray(box.first, box.end), box.first);
    cursors.set(spareCursors.subarray(box.first, box.end), box.first);
    for (const group of groups) groupOfFrame[group.frame] = -1;
    return groups
      .filter((group) => group.frame !== frames[0])
      .sort((a, b) => b.width - a.width || a.frame - b.frame);
  };

  /** @param {Box} box */
  const stacksOf = (box) => Array.from(leaves.subarray(box.first, box.end));

  /** @param {Box} box */
  const linesOf = (box) => {
    /** @type {Map<number, number>} */
    const lines = new Map();
    for (const leaf of stacksOf(box)) {
      for (let site = tree.firstSites[leaf]; site < tree.firstSites[leaf + 1]; site++) {
        let caller = site;
        for (let depth = 1; depth < box.depth; depth++) caller = tree.siteParents[caller];
        addTo(lines, tree.sitePositions[caller], tally.siteSelf[site]);
      }
    }
    return lines;
  };
  return {
    root: makeBox(null, frames[0], tally.sum, second?.sum ?? 0, factor, 0, leaves.length),
    childrenOf: (box) => (box.children ??= expand(box)),
    stacksOf,
    linesOf,
  };
}
