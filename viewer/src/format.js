/** @import { Position } from "./profile.js" */
/** @import { Range } from "./state.js" */

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const SECONDS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 6, useGrouping: false });

/** @param {number} value */
export function formatCount(value) {
  return GROUPED.format(value);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  const shown = formatCount(count);
  return `${shown} ${noun}${shown === "1" ? "" : "s"}`;
}

/** @param {number} ns */
export function formatDuration(ns) {
  if (ns >= 1e11) return `${formatCount(ns / 1e9)} s`;
  if (ns >= 999.5e6) return `${THREE_DIGITS.format(ns / 1e9)} s`;
  if (ns >= 999.5e3) return `${THREE_DIGITS.format(ns / 1e6)} ms`;
  if (ns >= 999.5) return `${THREE_DIGITS.format(ns / 1e3)} µs`;
  return ns ? `${formatCount(ns)} ns` : "0";
}

/** @param {number} ns since the start */
export function formatTime(ns) {
  return `${SECONDS.format(ns / 1e9)} s`;
}

/** @param {Range} range */
export function formatRange({ from, until }) {
  return `${SECONDS.format(from / 1e9)} – ${formatTime(until)}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.005 ? "<0.01%" : `${percent.toFixed(2)}%`;
}

/**
 * @param {number} value
 * @param {(magnitude: number) => string} format
 */
export function withSign(value, format) {
  return ["−", "", "+"][Math.sign(value) + 1] + format(Math.abs(value));
}

/** @param {Position} position */
export function formatPosition({ file, line }) {
  return line ? `${file}:${line}` : file;
}

/**
 * The least of 1, 2, 5, 10, 20.. that is not below `value`.
 * @param {number} value
 */
export function roundUpNicely(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}
