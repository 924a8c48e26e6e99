// A lane for each thread, busiest first: when it ran, in what kind of code, and when it waited.
import { countInBins } from "./activity.js";
import { byId, element, factList } from "./dom.js";
import { counted, formatDuration, formatRange, roundUpNicely } from "./format.js";
import { RIGHT_MARGIN, gutterFor } from "./heat_grid.js";
import { memo, remembered } from "./memo.js";
import { along, css } from "./palette.js";
import { TIME_STEP } from "./profile.js";
import { clamp, selectByDragging } from "./range_drag.js";
import { isChosen } from "./selection.js";
import { Surface, fitText } from "./surface.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { functionOf } from "./tree.js";

/** @import { Bins } from "./activity.js" */
/** @import { Fact } from "./dom.js" */
/** @import { Grid } from "./heat_grid.js" */
/** @import { Profile, Series, Thread } from "./profile.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Spotlight } from "./spotlight.js" */
/** @import { Range, Store } from "./state.js" */

/** @typedef {{thread: Thread, series: Series[], samples: number, latest: number}} Lane */

const LANE_HEIGHT = 20;
const BAR_HEIGHT = LANE_HEIGHT - 3;
const KINDS = /** @type {const} */ (["user", "jit", "kernel"]);
const WAITS = /** @type {const} */ (["preempted", "I/O", "sleeping"]);

/**
 * A thread keeps its lane when it is renamed, under its last name.
 * @param {Series[]} chosen
 */
export function groupByThread(chosen) {
  /** @type {Map<number, Lane>} */
  const lanes = new Map();
  for (const series of chosen) {
    const { thread, times } = series;
    const lane = remembered(lanes, thread.tid, () => {
      return { thread, series: [], samples: 0, latest: -1 };
    });
    lane.series.push(series);
    if (!series.isSpans) lane.samples += times.length;
    const latest = times[times.length - 1];
    if (latest > lane.latest) Object.assign(lane, { thread, latest });
  }
  return [...lanes.values()].sort((a, b) => b.samples - a.samples || a.thread.tid - b.thread.tid);
}

/** For each site, the index in KINDS of the code that it is in. */
const siteKinds = memo((/** @type {Profile} */ { tree, functions }) => {
  const kinds = functions.map(({ kind }) => Math.max(0, KINDS.findIndex((each) => each === kind)));
  const { siteNodes, frames } = tree;
  const bySite = new Uint8Array(siteNodes.length);
  for (let site = 0; site < bySite.length; site++) {
    bySite[site] = kinds[functionOf(frames[siteNodes[site]])];
  }
  return bySite;
});

/**
 * Running is in parts of a full bar, by kind of code or else by whether it is in the spotlight;
 * waiting is in parts of the bin.
 * @param {Profile} profile
 * @param {Lane} lane
 * @param {Bins} bins
 * @param {Spotlight | null} spotlight
 */
function measureLane(profile, { series }, bins, spotlight) {
  const { interval } = profile.recording;
  const samples = series.filter(({ isSpans }) => !isSpans);
  const classes = spotlight?.sites ?? siteKinds(profile);
  const running = (spotlight ? [1, 0] : [0, 1, 2]).map((wanted) =>
    countInBins(samples, bins, interval, classes, wanted),
  );
  const totals = running.reduce((sums, layer) => sums.map((sum, bin) => sum + layer[bin]));
  const isPaced = samples.some(({ walls }) => walls !== 0);
  const full = isPaced ? Math.floor(bins.length / interval) : Math.max(...totals);
  return {
    totals,
    running: running.map((layer) => layer.map((n, bin) => n / Math.max(totals[bin], full, 1))),
    waiting: WAITS.map((wait) =>
      countInBins(series.filter((each) => each.wait === wait), bins, bins.length),
    ),
  };
}

/**
 * Gives a function that measures each lane once, when it first scrolls into view.
 * @param {Profile} profile
 * @param {Grid} grid the heatmap's, so that the two line up
 * @param {number} width
 * @param {Spotlight | null} spotlight
 */
function laneMeter(profile, grid, width, spotlight) {
  const shown = grid.count * grid.length;
  const shortest = Math.max((2 * shown) / width, profile.recording.interval, TIME_STEP);
  const length = roundUpNicely(shortest);
  const bins = { from: grid.from, length, count: Math.ceil(shown / length) };
  /** @type {WeakMap<Lane, ReturnType<typeof measureLane>>} */
  const measured = new WeakMap();
  const measure = (/** @type {Lane} */ lane) =>
    remembered(measured, lane, () => measureLane(profile, lane, bins, spotlight));
  return { bins, shown, measure };
}

export class Lanes {
  #host = byId("lanes");
  #surface = new Surface(this.#host, () => this.#paint());
  #group = memo(groupByThread);
  #makeMeter = memo(laneMeter);
  #scene;
  #grid;

  /**
   * @param {Store} store
   * @param {Scene} scene
   * @param {Grid} grid
   */
  constructor(store, scene, grid) {
    this.#scene = scene;
    this.#grid = grid;
    const { canvas } = this.#surface;
    const targetOf = (/** @type {PointerEvent} */ event) => {
      if (this.#isOnLabel(event)) return null;
      return event.shiftKey && !scene.profile.base ? "baseline" : "range";
    };
    selectByDragging(canvas, store, targetOf, (event) => this.#slotAt(event), () => null);
    canvas.addEventListener("pointerdown", (event) => {
      const lane = this.#laneAt(event);
      if (!lane || !this.#isOnLabel(event) || event.button) return;
      const tid = String(lane.thread.tid);
      store.commit({ thread: store.state.thread === tid ? "" : tid });
    });
    canvas.addEventListener("pointermove", (event) => this.#hover(event));
    canvas.addEventListener("pointerleave", hideTooltip);
  }

  get #lanes() {
    return this.#group(this.#scene.side.ofProcess);
  }

  /** As the heatmap's, whether or not the lanes have a scroll bar. */
  get #plot() {
    const left = gutterFor(this.#host.offsetWidth);
    return { left, width: Math.max(1, this.#host.offsetWidth - left - RIGHT_MARGIN) };
  }

  get #meter() {
    const { profile, spotlight } = this.#scene;
    return this.#makeMeter(profile, this.#grid, this.#plot.width, spotlight);
  }

  /**
   * @param {Scene} scene
   * @param {Grid} grid
   */
  draw(scene, grid) {
    this.#scene = scene;
    this.#grid = grid;
    this.#paint();
  }

  #paint() {
    if (this.#host.hidden) return;
    const surface = this.#surface;
    const lanes = this.#lanes;
    const context = surface.begin(lanes.length * LANE_HEIGHT);
    const end = Math.min(lanes.length, (surface.top + surface.height) / LANE_HEIGHT);
    for (let row = Math.floor(surface.top / LANE_HEIGHT); row < end; row++) {
      const { thread } = lanes[row];
      context.globalAlpha = isChosen(this.#scene.state.thread, thread.tid, thread.name) ? 1 : 0.35;
      this.#paintLabel(context, thread, row * LANE_HEIGHT);
      this.#paintBars(context, lanes[row], row * LANE_HEIGHT);
    }
    context.globalAlpha = 1;
    this.#paintRanges(context);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Thread} thread
   * @param {number} y
   */
  #paintLabel(context, { name, tid }, y) {
    const { palette } = this.#scene;
    const { left } = this.#plot;
    const id = left > 100 ? ` ${tid}` : "";
    const idStart = left - 6 - context.measureText(id).width;
    context.fillStyle = css(palette.faint);
    context.fillText(id, idStart, y + LANE_HEIGHT / 2);
    context.fillStyle = css(palette.text);
    context.fillText(fitText(context, name, idStart - 10), 10, y + LANE_HEIGHT / 2);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Lane} lane
   * @param {number} y
   */
  #paintBars(context, lane, y) {
    const { palette, spotlight } = this.#scene;
    const { bins, measure } = this.#meter;
    const { running, waiting } = measure(lane);
    const bottom = y + LANE_HEIGHT - 1;
    const edge = (/** @type {number} */ bin) => this.#xOf(bins.from + bin * bins.length);
    context.fillStyle = css(palette.empty);
    context.fillRect(edge(0), bottom - BAR_HEIGHT, this.#plot.width, BAR_HEIGHT);
    const stacked = new Float64Array(bins.count);
    /**
     * @param {Float64Array} parts
     * @param {string} colour
     */
    const stack = (parts, colour) => {
      context.fillStyle = colour;
      parts.forEach((part, bin) => {
        if (!part) return;
        const height = Math.min(part * BAR_HEIGHT, BAR_HEIGHT - stacked[bin]);
        stacked[bin] += height;
        context.fillRect(edge(bin), bottom - stacked[bin], edge(bin + 1) - edge(bin), height);
      });
    };
    const colours = spotlight
      ? [palette.match, palette.frames.root[0]]
      : KINDS.map((kind) => along(palette.frames[kind], 0.5));
    running.forEach((parts, i) => stack(parts, css(colours[i])));
    waiting.forEach((parts, i) => stack(parts, css(palette.waits[WAITS[i]])));
  }

  /** @param {CanvasRenderingContext2D} context */
  #paintRanges(context) {
    const { palette, state, profile } = this.#scene;
    const { top, height } = this.#surface;
    const { left, width } = this.#plot;
    const ranges = [state.range, profile.base ? null : state.baseline].flatMap((one) => one ?? []);
    if (!ranges.length) return;
    context.fillStyle = css(palette.panel, 0.62);
    let x = left;
    for (const { from, until } of ranges.sort((a, b) => a.from - b.from)) {
      context.fillRect(x, top, Math.max(0, this.#xOf(from) - x), height);
      x = Math.max(x, this.#xOf(until));
    }
    context.fillRect(x, top, left + width - x, height);
  }

  /** @param {number} time */
  #xOf(time) {
    const { from, length, count } = this.#grid;
    const { left, width } = this.#plot;
    return Math.round(left + width * clamp((time - from) / (length * count), 0, 1));
  }

  /** @param {PointerEvent} event */
  #isOnLabel(event) {
    return this.#surface.pointOf(event).x < this.#plot.left;
  }

  /**
   * @param {PointerEvent} event
   * @returns {Lane | undefined}
   */
  #laneAt(event) {
    return this.#lanes[Math.floor(this.#surface.pointOf(event).y / LANE_HEIGHT)];
  }

  /** @param {PointerEvent} event */
  #binAt(event) {
    const { bins, shown } = this.#meter;
    const { left, width } = this.#plot;
    const offset = ((this.#surface.pointOf(event).x - left) / width) * shown;
    return clamp(Math.floor(offset / bins.length), 0, bins.count - 1);
  }

  /**
   * @param {PointerEvent} event
   * @returns {Range}
   */
  #slotAt(event) {
    const { bins } = this.#meter;
    const from = bins.from + this.#binAt(event) * bins.length;
    return { from, until: from + bins.length };
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const lane = this.#laneAt(event);
    if (!lane) return;
    const { name, tid, pid, processName } = lane.thread;
    /** @type {Fact[]} */
    const facts = [["Process", `${processName} (${pid})`]];
    this.#surface.canvas.style.cursor = this.#isOnLabel(event) ? "pointer" : "";
    if (!this.#isOnLabel(event)) {
      const { bins, measure } = this.#meter;
      const { totals, waiting } = measure(lane);
      const bin = this.#binAt(event);
      facts.push(["Time", formatRange(this.#slotAt(event))]);
      facts.push(["Running", counted(totals[bin], "sample")]);
      waiting.forEach((parts, i) => {
        const waited = parts[bin] * bins.length;
        if (waited) facts.push([`Waiting, ${WAITS[i]}`, formatDuration(waited)]);
      });
    }
    showTooltip(event, element("h2", "", `${name} (${tid})`), factList(facts));
  }
}
