import { memo } from "./memo.js";
import { valueAt } from "./profile.js";
import { countsOf, indexesIn, weightsIn } from "./selection.js";

/** @import { Series } from "./profile.js" */
/** @import { Weight } from "./selection.js" */
/** @import { Range } from "./state.js" */
/** @import { Tree } from "./tree.js" */

/**
 * @typedef {object} Tally selected samples, added up over the tree
 * @property {Float64Array} siteSelf
 * @property {Float64Array} self by node
 * @property {Float64Array} total by node, callees included
 * @property {number} sum
 * @property {number} count of samples and spans
 */

/**
 * @param {Float64Array} siteSelf
 * @param {Series} series
 * @param {Weight} weight
 * @param {Range} range
 * @returns {number} how many samples that was
 */
function addSamples(siteSelf, series, weight, range) {
  const { sites } = series;
  const [first, end] = indexesIn(series, range);
  const weights = weightsIn(series, weight);
  if (typeof weights === "number") {
    for (let i = first; i < end; i++) siteSelf[sites[i]] += weights;
  } else {
    for (let i = first; i < end; i++) siteSelf[sites[i]] += weights[i];
  }
  const counts = countsOf(series);
  if (typeof counts === "number") return counts * (end - first);
  return counts.subarray(first, end).reduce((a, b) => a + b, 0);
}

/**
 * A span weighs only what lies inside the range.
 * @param {Float64Array} siteSelf
 * @param {Series} series
 * @param {Weight} weight
 * @param {Range} range
 * @returns {number} how many spans that was
 */
function addSpans(siteSelf, series, weight, range) {
  const { times, sites, periods } = series;
  const [first, end] = indexesIn(series, range);
  let count = 0;
  for (let i = first; i < end; i++) {
    const ended = times[i] + valueAt(periods, i);
    if (times[i] < range.from && ended <= range.from) continue;
    const inside = Math.min(ended, range.until) - Math.max(times[i], range.from);
    siteSelf[sites[i]] += weight === "samples" ? 1 : inside;
    count++;
  }
  return count;
}

/**
 * Gives a function that tallies samples. Its results share their arrays, since a drag would
 * otherwise spend its time allocating: only the latest is valid.
 * @param {Tree} tree
 */
export function tallier({ size, parents, siteNodes }) {
  const siteSelf = new Float64Array(siteNodes.length);
  const self = new Float64Array(size);
  const total = new Float64Array(size);
  /**
   * @param {Series[]} chosen
   * @param {Weight} weight
   * @param {Range | null} range
   * @returns {Tally}
   */
  return (chosen, weight, range) => {
    const limits = range ?? { from: 0, until: Infinity };
    let count = 0;
    siteSelf.fill(0);
    for (const series of chosen) {
      count += (series.isSpans ? addSpans : addSamples)(siteSelf, series, weight, limits);
    }
    self.fill(0);
    for (let site = 0; site < siteSelf.length; site++) self[siteNodes[site]] += siteSelf[site];
    total.set(self);
    for (let node = size - 1; node > 0; node--) total[parents[node]] += total[node];
    return { siteSelf, self, total, sum: total[0], count };
  };
}

/** By site, callees included. */
export const siteTotals = memo((/** @type {Tree} */ tree, /** @type {Tally} */ tally) => {
  const totals = tally.siteSelf.slice();
  for (let site = totals.length - 1; site > 0; site--) {
    totals[tree.siteParents[site]] += totals[site];
  }
  return totals;
});
