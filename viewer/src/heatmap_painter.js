import { formatDuration, formatTime, roundUpNicely } from "./format.js";
import { drawNoteSign } from "./notes.js";
import { along, css } from "./palette.js";
import { clamp } from "./range_drag.js";
import { fitText } from "./surface.js";

/** @import { Grid } from "./heat_grid.js" */
/** @import { Colour, Palette } from "./palette.js" */
/** @import { Note } from "./profile.js" */
/** @import { Range } from "./state.js" */

/**
 * @typedef {object} Plot a grid on the canvas; time runs up each column, then to the right
 * @property {Grid} grid
 * @property {number} left
 * @property {number} top
 * @property {number} width
 * @property {number} height
 */

/** More signs than this are drawn small, so that the cells still show. */
const MANY_NOTES = 20;

/**
 * The count that gets the strongest colour. A few outliers must not flatten the rest, and steady
 * work must not look like a peak.
 * @param {Float64Array} counts
 */
export function hottestCount(counts) {
  const sorted = counts.filter((count) => count > 0).sort();
  const quantile = (/** @type {number} */ part) => sorted[Math.floor(sorted.length * part)] ?? 0;
  return Math.ceil(Math.max(quantile(0.995), 1.6 * quantile(0.5)));
}

/**
 * A picture with one pixel for each cell.
 * @param {Grid} grid
 * @param {Float64Array} counts
 * @param {number} hottest
 * @param {Colour[]} stops
 * @param {Colour} empty
 * @param {number} end cells after it stay clear
 */
export function cellImage(grid, counts, hottest, stops, empty, end) {
  const { rows, columns } = grid;
  const image = new ImageData(columns, rows);
  const used = Math.min(grid.count, Math.ceil((end - grid.from) / grid.length));
  for (let cell = 0; cell < used; cell++) {
    const pixel = 4 * ((rows - 1 - (cell % rows)) * columns + Math.floor(cell / rows));
    image.data.set(counts[cell] > 0 ? along(stops, counts[cell] / hottest) : empty, pixel);
    image.data[pixel + 3] = 255;
  }
  const canvas = new OffscreenCanvas(columns, rows);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/**
 * @param {Plot} plot
 * @param {number} column
 */
function columnEdge({ grid, left, width }, column) {
  return left + (width * column) / grid.columns;
}

/**
 * @param {Plot} plot
 * @param {number} row
 */
function rowEdge({ grid, top, height }, row) {
  return top + height - (height * row) / grid.rows;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Palette} palette
 * @param {Plot} plot
 * @param {OffscreenCanvas} image
 */
export function drawCells(context, palette, plot, image) {
  const { grid, left, top, width, height } = plot;
  context.imageSmoothingEnabled = false;
  context.drawImage(image, left, top, width, height);
  if (width / grid.columns < 6) return;
  context.fillStyle = css(palette.panel, 0.7);
  for (let column = 1; column < grid.columns; column++) {
    const edge = Math.round(columnEdge(plot, column) * devicePixelRatio) / devicePixelRatio;
    context.fillRect(edge - 1, top, 1, height);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Palette} palette
 * @param {Plot} plot
 */
export function drawAxes(context, palette, plot) {
  const { grid, left, top, width, height } = plot;
  const labelWidth = context.measureText(formatTime(grid.from + grid.column)).width + 56;
  const step = roundUpNicely(Math.max(1, (labelWidth * grid.columns) / width));
  const before = grid.from / grid.column;
  context.fillStyle = css(palette.faint);
  for (let column = (step - (before % step)) % step; column < grid.columns; column += step) {
    const x = Math.round(columnEdge(plot, column));
    const label = formatTime(grid.from + column * grid.column);
    if (x + context.measureText(label).width > left + width) break;
    context.fillRect(x, top + height, 1, 5);
    context.fillText(label, x + 4, top + height + 10);
  }
  context.textAlign = "right";
  context.fillText("0", left - 6, top + height - 5);
  context.fillText(`+${formatDuration(grid.column / 2)}`, left - 6, top + height / 2);
  context.fillText(`+${formatDuration(grid.column)}`, left - 6, top + 5);
  context.textAlign = "left";
}

/**
 * The cells of a range: the top of its first column, whole columns, and the foot of its last.
 * @param {Plot} plot
 * @param {Range} range
 */
function outlineOf(plot, { from, until }) {
  const { grid } = plot;
  const [start, end] = [from, until].map((time) =>
    clamp((time - grid.from) / grid.length, 0, grid.count),
  );
  const path = new Path2D();
  if (start === end) return path;
  const first = Math.floor(start / grid.rows);
  const last = Math.ceil(end / grid.rows) - 1;
  const startRow = start - first * grid.rows;
  const endRow = end - last * grid.rows;
  const corners = [
    [first, startRow],
    [first + 1, startRow],
    ...(first === last
      ? [[first + 1, endRow], [first, endRow]]
      : [[first + 1, 0], [last + 1, 0], [last + 1, endRow], [last, endRow]]),
    ...(first === last ? [] : [[last, grid.rows], [first, grid.rows]]),
  ];
  for (const [column, row] of corners) path.lineTo(columnEdge(plot, column), rowEdge(plot, row));
  path.closePath();
  return path;
}

/**
 * Fades what is outside the ranges, and outlines them: a baseline with dashes.
 * @param {CanvasRenderingContext2D} context
 * @param {Palette} palette
 * @param {Plot} plot
 * @param {OffscreenCanvas} image
 * @param {Range | null} range
 * @param {Range | null} baseline
 */
export function drawRanges(context, palette, plot, image, range, baseline) {
  if (!range && !baseline) return;
  const outlines = [range, baseline].map((each) => each && outlineOf(plot, each));
  context.fillStyle = css(palette.panel, 0.62);
  context.fillRect(plot.left, plot.top, plot.width, plot.height);
  for (const outline of outlines) {
    if (!outline) continue;
    context.save();
    context.clip(outline);
    drawCells(context, palette, plot, image);
    context.restore();
  }
  context.save();
  context.lineWidth = 1.5;
  outlines.forEach((outline, isBaseline) => {
    context.strokeStyle = css(isBaseline ? palette.accent : palette.text);
    context.setLineDash(isBaseline ? [5, 3] : []);
    if (outline) context.stroke(outline);
  });
  context.restore();
}

/**
 * Each note is drawn in its cell and again above its column, where a mark's text goes if it fits.
 * @param {CanvasRenderingContext2D} context
 * @param {Palette} palette
 * @param {Plot} plot
 * @param {Note[]} notes those within the grid
 */
export function drawNotes(context, palette, plot, notes) {
  const { grid } = plot;
  const signSize = 9;
  const stripY = plot.top - signSize;
  const scale = notes.length > MANY_NOTES ? 0.55 : 1;
  const taken = new Set();
  /** @type {{x: number, note: Note}[]} */
  const inStrip = [];
  for (const note of notes) {
    const place = (note.time - grid.from) / grid.column;
    const x = columnEdge(plot, Math.floor(place) + 0.5);
    const y = rowEdge(plot, (place % 1) * grid.rows);
    const spot = `${note.kind} ${Math.round(x / signSize)}`;
    const cellSpot = `${spot} ${Math.round(y / signSize)}`;
    if (!taken.has(cellSpot)) drawNoteSign(context, palette, note.kind, x, y, scale);
    if (!taken.has(spot) && note.kind !== "unthrottle") {
      inStrip.push({ x: columnEdge(plot, place), note });
    }
    taken.add(spot).add(cellSpot);
  }
  inStrip.forEach(({ x, note }, i) => {
    drawNoteSign(context, palette, note.kind, x, stripY);
    const room = (inStrip[i + 1]?.x ?? plot.left + plot.width) - x - 2 * signSize;
    const label = { loss: "lost", throttle: "throttled" }[String(note.kind)] ?? note.text;
    context.fillStyle = css(palette.faint);
    if (room > 0) context.fillText(fitText(context, label, room), x + signSize, stripY);
  });
}
