// Sums by function, caller, callee and line. However a stack recurses, it counts once in each sum.
import { addTo, memo } from "./memo.js";
import { isCode } from "./profile.js";
import { siteTotals } from "./tally.js";
import { functionOf } from "./tree.js";

/** @import { Profile } from "./profile.js" */
/** @import { Tally } from "./tally.js" */
/** @import { Tree } from "./tree.js" */

/**
 * @param {Profile} profile
 * @param {Tally} tally
 */
export function totalsByFunction({ tree, functions }, tally) {
  const self = new Float64Array(functions.length);
  const total = new Float64Array(functions.length);
  const countedUntil = new Uint32Array(functions.length);
  for (let node = 1; node < tree.size; node++) {
    if (!tally.total[node]) {
      node = tree.ends[node] - 1;
      continue;
    }
    const fn = functionOf(tree.frames[node]);
    self[fn] += tally.self[node];
    if (node < countedUntil[fn]) continue;
    total[fn] += tally.total[node];
    countedUntil[fn] = tree.ends[node];
  }
  return { self, total };
}

/** The nodes of a function and of what it calls, in preorder. They outlast a change of range. */
const nodesAround = memo((/** @type {Tree} */ tree, /** @type {number} */ fn) => {
  const { size, frames, parents } = tree;
  const nodes = [];
  for (let node = 1; node < size; node++) {
    if (functionOf(frames[node]) === fn || functionOf(frames[parents[node]]) === fn) {
      nodes.push(node);
    }
  }
  return nodes;
});

/**
 * @param {Profile} profile
 * @param {Tally} tally
 * @param {number} fn
 */
export function neighboursOf({ tree, functions }, tally, fn) {
  const [callers, callees] = [0, 1].map(() => ({
    /** @type {Map<number, number>} */
    sums: new Map(),
    countedUntil: new Uint32Array(functions.length),
  }));
  /**
   * @param {typeof callers} side
   * @param {number} other
   * @param {number} node the callee's
   */
  const addCall = ({ sums, countedUntil }, other, node) => {
    if (node < countedUntil[other] || !isCode(functions[other])) return;
    addTo(sums, other, tally.total[node]);
    countedUntil[other] = tree.ends[node];
  };
  for (const node of nodesAround(tree, fn)) {
    if (!tally.total[node]) continue;
    const callee = functionOf(tree.frames[node]);
    const caller = functionOf(tree.frames[tree.parents[node]]);
    if (callee === fn) addCall(callers, caller, node);
    if (caller === fn) addCall(callees, callee, node);
  }
  return { callers: callers.sums, callees: callees.sums };
}

/**
 * @param {Tree} tree
 * @param {number} site
 */
function repeatsItsLine({ siteParents, sitePositions, siteNodes, frames }, site) {
  const fn = functionOf(frames[siteNodes[site]]);
  for (let above = siteParents[site]; above; above = siteParents[above]) {
    if (sitePositions[above] !== sitePositions[site]) continue;
    if (functionOf(frames[siteNodes[above]]) === fn) return true;
  }
  return false;
}

/** A function's sites that have a source file, and whether each is under its own line. */
const sitesWithSource = memo((/** @type {Profile} */ profile, /** @type {number} */ fn) => {
  const { tree, positions } = profile;
  const sites = [];
  for (const node of nodesAround(tree, fn)) {
    if (functionOf(tree.frames[node]) !== fn) continue;
    for (let site = tree.firstSites[node]; site < tree.firstSites[node + 1]; site++) {
      if (positions[tree.sitePositions[site]].file) sites.push(site);
    }
  }
  return { sites, repeats: sites.map((site) => repeatsItsLine(tree, site)) };
});

/**
 * By position in the source.
 * @param {Profile} profile
 * @param {Tally} tally
 * @param {number} fn
 */
export function linesOf(profile, tally, fn) {
  const { tree } = profile;
  const { sites, repeats } = sitesWithSource(profile, fn);
  /** @type {Record<"self" | "total", Map<number, number>>} */
  const lines = { self: new Map(), total: new Map() };
  if (!sites.length) return lines;
  const totals = siteTotals(tree, tally);
  sites.forEach((site, i) => {
    const position = tree.sitePositions[site];
    addTo(lines.self, position, tally.siteSelf[site]);
    if (!repeats[i]) addTo(lines.total, position, totals[site]);
  });
  return lines;
}
