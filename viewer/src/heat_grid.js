// How the heatmap cuts time into columns and rows.
import { roundUpNicely } from "./format.js";
import { TIME_STEP } from "./profile.js";

/** @import { Bins } from "./activity.js" */
/** @import { Recording } from "./profile.js" */
/** @import { Range } from "./state.js" */

/** @typedef {Bins & {rows: number, columns: number, column: number}} Grid a bin is a cell */

export const RIGHT_MARGIN = 12;

const SECOND = 1e9;
const COLUMN_LENGTHS = [1e4, 1e5, 1e6, 1e7, 1e8, SECOND, 1e10, 6e10, 6e11, 36e11, 864e11];
const ROW_COUNTS = [50, 20, 10, 5];
const FEWEST_COLUMNS = 10;
/** With fewer, the cells show how they beat against the sampling rate, not what the program did. */
const SAMPLES_A_CELL = 4;

/**
 * The room for labels left of the heatmap and the lanes.
 * @param {number} width
 */
export function gutterFor(width) {
  return width < 900 ? 76 : 140;
}

/**
 * What the timeline shows of a recording.
 * @param {Recording} recording
 * @param {Range | null} zoomed
 * @returns {Range}
 */
export function shownRange({ start, end }, zoomed) {
  if (!zoomed || zoomed.from >= end || zoomed.until <= start) return { from: start, until: end };
  return { from: Math.max(zoomed.from, start), until: Math.min(zoomed.until, end) };
}

/**
 * The lengths that give each column at least a pixel, and the shown time at least one column.
 * @param {Range} shown
 * @param {number} width
 */
export function columnChoices({ from, until }, width) {
  const shortest = (until - from) / Math.max(width, FEWEST_COLUMNS * 10);
  const longest = Math.max(until - from, SECOND);
  const choices = COLUMN_LENGTHS.filter((length) => length >= shortest && length <= longest);
  return choices.length ? choices : [roundUpNicely(shortest)];
}

/**
 * A column is a second, unless that would leave too few or too many.
 * @param {Range} shown
 * @param {number} width
 * @param {number} interval between samples
 */
function usualColumn(shown, width, interval) {
  const choices = columnChoices(shown, width);
  const isCoarseEnough = (/** @type {number} */ length) => length >= 10 * interval;
  const isFineEnough = (/** @type {number} */ length) =>
    length <= SECOND && length * FEWEST_COLUMNS <= shown.until - shown.from;
  const usable = choices.filter(isCoarseEnough);
  return usable.findLast(isFineEnough) ?? usable[0] ?? choices[choices.length - 1];
}

/**
 * @param {Range} shown
 * @param {number} width in pixels
 * @param {number} interval between samples
 * @param {number} wanted the length of a column, if the user chose one
 * @returns {Grid}
 */
export function makeGrid(shown, width, interval, wanted) {
  const fits = columnChoices(shown, width).includes(wanted);
  const column = fits ? wanted : usualColumn(shown, width, interval);
  const shortestCell = Math.max(SAMPLES_A_CELL * interval, TIME_STEP);
  const rows = ROW_COUNTS.find((count) => column / count >= shortestCell) ?? 5;
  const from = Math.floor(shown.from / column) * column;
  const columns = Math.max(1, Math.ceil((shown.until - from) / column));
  return { from, length: column / rows, count: rows * columns, rows, columns, column };
}
