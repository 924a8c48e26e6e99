// The flame graph's tree, top-down or inverted. Children are made on demand, so the work follows
// what is wide enough to draw rather than the size of the profile.
import { CallerGroups } from "./caller_groups.js";
import { addTo, memo } from "./memo.js";
import { siteTotals } from "./tally.js";

/** @import { Group } from "./caller_groups.js" */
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
 * @property {Group | null} group in an inverted graph
 * @property {Box[] | null} children null until they are asked for
 *
 * @typedef {object} Graph
 * @property {Box} root
 * @property {(box: Box) => Box[]} childrenOf
 * @property {(box: Box) => Map<number, number>} linesOf its value by position in the source
 * @property {(box: Box) => Uint32Array} stacksOf the nodes at which its stacks end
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
 * @param {Group | null} group
 * @returns {Box}
 */
function makeBox(parent, frame, value, other, otherFactor, first, end, group) {
  const depth = parent ? parent.depth + 1 : 0;
  const width = value + other * otherFactor;
  return { parent, depth, frame, value, other, width, first, end, group, children: null };
}

/**
 * @param {Uint32Array} nodes
 * @param {Tally} tally
 * @param {Tally | null} second
 */
function withSelf(nodes, { self }, second) {
  return nodes.filter((node) => self[node] || second?.self[node]);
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
    return makeBox(parent, tree.frames[node], tally.total[node], other, factor, node, end, null);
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
    stacksOf: ({ first, end }) =>
      withSelf(new Uint32Array(end - first).map((_, i) => first + i), tally, second),
  };
}

const callerGroupsOf = memo((/** @type {Profile} */ profile) => new CallerGroups(profile));

/**
 * The innermost functions first, then their callers, widest first. Running sums over the leaves
 * give any group's amount in one subtraction.
 * @param {Profile} profile
 * @param {Tally} tally
 * @param {Tally | null} second
 * @param {number} factor
 * @returns {Graph}
 */
export function invertedGraph(profile, tally, second, factor) {
  const { tree } = profile;
  const groups = callerGroupsOf(profile);
  const { leaves } = groups;
  const sums = new Float64Array(leaves.length + 1);
  const otherSums = second && new Float64Array(leaves.length + 1);

  /** @param {Group} group */
  const addUp = ({ first, end }) => {
    for (let i = first; i < end; i++) sums[i + 1] = sums[i] + tally.self[leaves[i]];
    if (!second || !otherSums) return;
    for (let i = first; i < end; i++) otherSums[i + 1] = otherSums[i] + second.self[leaves[i]];
  };
  addUp(groups.root);

  /**
   * @param {Box | null} parent
   * @param {Group} group
   */
  const boxOf = (parent, group) => {
    const { frame, first, end } = group;
    const other = otherSums ? otherSums[end] - otherSums[first] : 0;
    return makeBox(parent, frame, sums[end] - sums[first], other, factor, first, end, group);
  };

  /** @param {Box} box */
  const expand = (box) => {
    const group = box.group ?? groups.root;
    let { callers } = group;
    if (!callers) {
      callers = groups.split(group);
      addUp(group);
    }
    return callers
      .map((caller) => boxOf(box, caller))
      .filter(({ value, other }) => value || other)
      .sort((a, b) => b.width - a.width || a.frame - b.frame);
  };

  /** @param {Box} box */
  const stacksOf = (box) => withSelf(leaves.subarray(box.first, box.end), tally, second);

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
    root: boxOf(null, groups.root),
    childrenOf: (box) => (box.children ??= expand(box)),
    stacksOf,
    linesOf,
  };
}
