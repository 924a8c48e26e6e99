// Samples counted in equal bins of time, for the heatmap and the lanes.
import { valueAt } from "./profile.js";
import { indexesIn } from "./selection.js";

/** @import { Series } from "./profile.js" */

/**
 * @typedef {object} Bins
 * @property {number} from
 * @property {number} length of one bin in ns
 * @property {number} count
 */

/**
 * A span adds the samples that a running thread would have given in the same time.
 * @param {Float64Array} sums
 * @param {Float64Array} steps where spans that cover whole bins start and stop
 * @param {number} start in bins
 * @param {number} end
 * @param {number} perBin
 */
function addSpan(sums, steps, start, end, perBin) {
  const first = Math.floor(start);
  const last = Math.ceil(end) - 1;
  if (first === last) {
    sums[first] += (end - start) * perBin;
    return;
  }
  sums[first] += (first + 1 - start) * perBin;
  sums[last] += (end - last) * perBin;
  steps[first + 1]++;
  steps[last]--;
}

/**
 * @param {Series[]} chosen
 * @param {Bins} bins
 * @param {number} interval between the samples of a running thread
 * @param {Uint8Array | null} siteClasses if given, only sites of the class `wanted` count
 * @param {number} wanted
 */
export function countInBins(chosen, bins, interval, siteClasses = null, wanted = 1) {
  const { from, length, count } = bins;
  const sums = new Float64Array(count);
  const steps = new Float64Array(count);
  const perBin = length / interval;
  for (const series of chosen) {
    const { times, sites, periods, isSpans } = series;
    const [first, end] = indexesIn(series, { from, until: from + length * count });
    for (let i = first; i < end; i++) {
      if (siteClasses && siteClasses[sites[i]] !== wanted) continue;
      const start = (times[i] - from) / length;
      if (isSpans) {
        const stop = Math.min(start + valueAt(periods, i) / length, count);
        if (stop > Math.max(start, 0)) addSpan(sums, steps, Math.max(start, 0), stop, perBin);
      } else {
        sums[Math.floor(start)]++;
      }
    }
  }
  for (let bin = 0, covering = 0; bin < count; bin++) {
    covering += steps[bin];
    sums[bin] += covering * perBin;
  }
  return sums;
}
