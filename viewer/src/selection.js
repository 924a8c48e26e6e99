// Which samples count, and for how much. The rules are those of src/analysis/filter.c.
import { counted, formatCount, formatDuration } from "./format.js";

/** @import { Column, ProfileEvent, Recording, Series } from "./profile.js" */
/** @import { Range } from "./state.js" */

/**
 * @typedef {"samples" | "period" | "running" | "waiting" | "wall"} Weight
 *
 * @typedef {object} Scale how the amounts of one weight read
 * @property {(amount: number) => string} short for a table
 * @property {(amount: number) => string} long with its unit
 */

/** @param {Recording} recording */
export function eventsWithSamples({ events, series }) {
  const sampled = new Set(series.map(({ event }) => event));
  return events.filter((event) => sampled.has(event));
}

/**
 * The event of this name, or else the first.
 * @param {Recording} recording
 * @param {string | undefined} name
 * @returns {ProfileEvent | undefined}
 */
export function findEvent(recording, name) {
  const events = eventsWithSamples(recording);
  return (
    events.find((event) => event.name === name) ??
    events.find((event) => event.kind !== "off-cpu") ??
    events[0]
  );
}

/**
 * The weights that mean something for an event, the usual one first.
 * @param {Recording} recording
 * @param {ProfileEvent | undefined} event
 * @returns {Weight[]}
 */
export function weightsOf({ series }, event) {
  if (!event || event.isAggregated) return ["samples"];
  if (event.kind === "off-cpu") return ["waiting", "samples"];
  /** @type {Weight[]} */
  const weights = event.kind === "clock" ? ["samples"] : ["samples", "period"];
  const tellsTime = series.some((each) => each.event === event && each.walls !== 0);
  const hasSpans = series.some((each) => each.isSpans);
  if (tellsTime) weights.push("running");
  if (tellsTime && hasSpans) weights.push("waiting", "wall");
  return weights;
}

/**
 * @param {Weight} weight
 * @returns {Scale}
 */
export function scaleOf(weight) {
  if (weight !== "samples" && weight !== "period") {
    return { short: formatDuration, long: formatDuration };
  }
  const noun = weight === "samples" ? "sample" : "event";
  return { short: formatCount, long: (amount) => counted(amount, noun) };
}

/**
 * @param {Series} series
 * @param {ProfileEvent | undefined} event
 * @param {Weight} weight
 */
export function isWeighed(series, event, weight) {
  if (weight === "waiting") return series.isSpans;
  return series.event === event || (weight === "wall" && series.isSpans);
}

/**
 * @param {Series} series
 * @returns {Column}
 */
export function countsOf(series) {
  return series.event.isAggregated ? series.periods : 1;
}

/**
 * @param {Series} series
 * @param {Weight} weight
 * @returns {Column}
 */
export function weightsIn(series, weight) {
  if (weight === "samples") return countsOf(series);
  return weight === "period" ? series.periods : series.walls;
}

/**
 * @param {string} choice "", a number, or "@" and a name
 * @param {number} id
 * @param {string} name
 */
export function isChosen(choice, id, name) {
  return !choice || choice === (choice.startsWith("@") ? `@${name}` : String(id));
}

/**
 * The index of the first item at or after a time.
 * @param {ArrayLike<number>} times
 * @param {number} time
 */
function firstFrom(times, time) {
  let low = 0;
  for (let high = times.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The indexes of the samples in a range, or of the spans that may reach into it.
 * @param {Series} series
 * @param {Range} range
 */
export function indexesIn({ times, reach }, { from, until }) {
  return [firstFrom(times, from - reach), firstFrom(times, until)];
}
