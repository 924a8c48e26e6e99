import { countInBins } from "./activity.js";
import { element } from "./dom.js";
import { counted, formatRange, formatTime } from "./format.js";
import { RIGHT_MARGIN, gutterFor, makeGrid, shownRange } from "./heat_grid.js";
import {
  cellImage,
  drawAxes,
  drawCells,
  drawNotes,
  drawRanges,
  hottestCount,
} from "./heatmap_painter.js";
import { memo } from "./memo.js";
import { describeNote } from "./notes.js";
import { css } from "./palette.js";
import { clamp, selectByDragging } from "./range_drag.js";
import { Surface, fitText } from "./surface.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Plot } from "./heatmap_painter.js" */
/** @import { Palette } from "./palette.js" */
/** @import { Recording, Series } from "./profile.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Spotlight } from "./spotlight.js" */
/** @import { Range, Store } from "./state.js" */

const STRIP_HEIGHT = 18;
const AXIS_HEIGHT = 19;
const NOTES_SHOWN = 6;

/**
 * While there is a spotlight, only its samples count.
 * @param {Recording} recording
 * @param {Series[]} series
 * @param {Range | null} zoomed
 * @param {number} width
 * @param {string} column
 * @param {Spotlight | null} spotlight
 * @param {Palette} palette
 */
function computeHeat(recording, series, zoomed, width, column, spotlight, palette) {
  const { interval, end } = recording;
  const grid = makeGrid(shownRange(recording, zoomed), width, interval, Number(column));
  const counts = countInBins(series, grid, interval, spotlight?.sites);
  const hottest = hottestCount(counts);
  const stops = spotlight ? palette.matchHeat : palette.heat;
  const image = cellImage(grid, counts, hottest, stops, palette.empty, end);
  const until = grid.from + grid.count * grid.length;
  const notes = recording.notes.filter(({ time }) => time >= grid.from && time < until);
  return { grid, counts, hottest, stops, image, notes };
}

export class Heatmap {
  #computeHeat = memo(computeHeat);
  #surface;
  #store;
  #scene;
  #recording;
  #isBase;

  /**
   * @param {HTMLElement} host
   * @param {Store} store
   * @param {Scene} scene
   * @param {Recording} recording
   * @param {() => void} onResize
   */
  constructor(host, store, scene, recording, onResize) {
    this.#surface = new Surface(host, onResize);
    this.#store = store;
    this.#scene = scene;
    this.#recording = recording;
    this.#isBase = recording === scene.profile.base;
    const { canvas } = this.#surface;
    selectByDragging(
      canvas,
      store,
      (event) => (this.#isBase || (event.shiftKey && !scene.profile.base) ? "baseline" : "range"),
      (event) => this.#cellAt(event),
      (event) => (this.#isInside(event) ? this.#columnAt(event) : null),
    );
    canvas.addEventListener("pointermove", (event) => this.#hover(event));
    canvas.addEventListener("pointerleave", hideTooltip);
    host.addEventListener("keydown", (event) => this.#press(event));
  }

  get plotWidth() {
    return Math.max(1, this.#surface.width - this.#gutter - RIGHT_MARGIN);
  }

  get #gutter() {
    return gutterFor(this.#surface.width);
  }

  get heat() {
    const { state, side, baseSide, spotlight, palette } = this.#scene;
    const { series } = (this.#isBase && baseSide) || side;
    const zoomed = this.#isBase ? state.baseWindow : state.window;
    const width = this.plotWidth;
    const { column } = state;
    return this.#computeHeat(this.#recording, series, zoomed, width, column, spotlight, palette);
  }

  /** @returns {Plot} */
  get #plot() {
    const hasStrip = this.#scene.profile.base || this.#recording.notes.length;
    const top = hasStrip ? STRIP_HEIGHT : 2;
    const height = this.#surface.height - top - AXIS_HEIGHT;
    return { grid: this.heat.grid, left: this.#gutter, top, width: this.plotWidth, height };
  }

  /** @param {Scene} scene */
  draw(scene) {
    this.#scene = scene;
    const { palette, state, profile } = scene;
    const { image, notes } = this.heat;
    const plot = this.#plot;
    const context = this.#surface.begin();
    drawCells(context, palette, plot, image);
    const baseline = this.#isBase || !profile.base ? state.baseline : null;
    drawRanges(context, palette, plot, image, this.#isBase ? null : state.range, baseline);
    drawAxes(context, palette, plot);
    if (profile.base) {
      const { name } = this.#recording;
      const label = this.#isBase ? `Baseline${notes.length ? "" : `: ${name}`}` : name;
      const room = notes.length ? plot.left - 16 : plot.width;
      context.fillStyle = css(this.#isBase ? palette.accent : palette.text);
      context.fillText(fitText(context, label, room), notes.length ? 10 : plot.left, plot.top / 2);
    }
    drawNotes(context, palette, plot, notes);
  }

  /** @param {PointerEvent} event */
  #isInside(event) {
    const { left, width } = this.#plot;
    const { x } = this.#surface.pointOf(event);
    return x >= left && x < left + width;
  }

  /**
   * The nearest cell.
   * @param {PointerEvent} event
   * @returns {Range}
   */
  #cellAt(event) {
    const { grid, left, top, width, height } = this.#plot;
    const { x, y } = this.#surface.pointOf(event);
    const column = Math.floor(((x - left) / width) * grid.columns);
    const row = clamp(Math.floor((1 - (y - top) / height) * grid.rows), 0, grid.rows - 1);
    const from = grid.from + clamp(column * grid.rows + row, 0, grid.count - 1) * grid.length;
    return { from, until: from + grid.length };
  }

  /**
   * @param {PointerEvent} event
   * @returns {Range}
   */
  #columnAt(event) {
    const { column } = this.heat.grid;
    const from = Math.floor(this.#cellAt(event).from / column) * column;
    return { from, until: from + column };
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const { grid, counts, notes } = this.heat;
    const isInStrip = this.#surface.pointOf(event).y < this.#plot.top;
    const slot = isInStrip ? this.#columnAt(event) : this.#cellAt(event);
    // A sign is larger than a cell or a narrow column, so it answers for their neighbours too.
    const reach = isInStrip ? (5 * grid.count * grid.length) / this.plotWidth : 2 * grid.length;
    const near = notes.filter(({ time }) => time >= slot.from - reach && time < slot.until + reach);
    const lines = near
      .slice(0, NOTES_SHOWN)
      .map((note) => `${formatTime(note.time)} · ${describeNote(note)}`);
    if (near.length > NOTES_SHOWN) lines.push(`and ${near.length - NOTES_SHOWN} more`);
    if (!isInStrip) {
      const count = counts[Math.round((slot.from - grid.from) / grid.length)];
      lines.unshift(counted(count, this.#scene.spotlight ? "matching sample" : "sample"));
    }
    if (!lines.length || !this.#isInside(event)) {
      hideTooltip();
      return;
    }
    const body = lines.map((line) => element("div", "", line));
    showTooltip(event, element("h2", "", formatRange(slot)), ...body);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { from, column, length, count } = this.heat.grid;
    /** @type {Record<string, number | undefined>} */
    const steps = { ArrowLeft: -column, ArrowRight: column, ArrowDown: -length, ArrowUp: length };
    const step = steps[event.key];
    if (!step || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const target = this.#isBase ? "baseline" : "range";
    const old = this.#scene.state[target];
    const end = from + count * length;
    let range = { from, until: from + column };
    if (old && event.shiftKey) {
      range = { from: old.from, until: clamp(old.until + step, old.from + length, end) };
    } else if (old) {
      const shift = clamp(step, from - old.from, end - old.until);
      range = { from: old.from + shift, until: old.until + shift };
    }
    this.#store.commit({ [target]: range });
  }
}
