// Losses, throttles, marks and changes of configuration: their words and their signs.
import { counted } from "./format.js";
import { css } from "./palette.js";

/** @import { Palette } from "./palette.js" */
/** @import { Note, NoteKind } from "./profile.js" */

/** @type {Record<NoteKind, string>} */
const TITLES = {
  loss: "Lost",
  throttle: "Throttled",
  unthrottle: "Resumed",
  mark: "Mark",
  change: "Changed",
};

/** @type {Record<NoteKind, string>} outlines around the origin: the shape tells the kind */
const SIGNS = {
  loss: "M-5-4H5L0 5Z",
  throttle: "M-4-4H-1V4H-4ZM1-4H4V4H1Z",
  unthrottle: "M-3-4L4 0L-3 4Z",
  mark: "M0-5L5 0L0 5L-5 0Z",
  change: "M-4 0A4 4 0 1 0 4 0A4 4 0 1 0-4 0Z",
};

/** @param {Note} note */
export function describeNote({ kind, count, text, event }) {
  const what = kind === "loss" ? `${counted(count, "record")}, ${text}` : text;
  return TITLES[kind] + (event ? ` (${event})` : "") + (what ? `: ${what}` : "");
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Palette} palette
 * @param {NoteKind} kind
 * @param {number} x
 * @param {number} y
 * @param {number} [scale]
 */
export function drawNoteSign(context, palette, kind, x, y, scale = 1) {
  const sign = new Path2D(SIGNS[kind]);
  context.save();
  context.translate(x, y);
  context.scale(scale, scale);
  context.lineWidth = 2.5;
  context.lineJoin = "round";
  context.strokeStyle = css(palette.panel);
  context.stroke(sign);
  context.fillStyle = css(kind === "mark" || kind === "change" ? palette.accent : palette.text);
  context.fill(sign);
  context.restore();
}
