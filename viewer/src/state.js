// Everything that the user has chosen. It lives in the URL's fragment, so Back undoes a step.
import { TIME_STEP } from "./profile.js";

export const VIEWS = /** @type {const} */ (["flame", "inverted", "functions", "about"]);

/**
 * @typedef {{from: number, until: number}} Range in ns; `until` is excluded
 *
 * @typedef {object} State an empty text or a null stands for the default
 * @property {string} view
 * @property {string} event
 * @property {string} weight
 * @property {string} process a pid, or "@" and a name
 * @property {string} thread a tid, or "@" and a name
 * @property {string} idle "yes" or "no"
 * @property {string} search
 * @property {string} zoom the frames from the root to the one that fills the graph, joined by dots
 * @property {string} function the index of the one whose details are open
 * @property {string} sort a column of the table, after "-" to reverse it
 * @property {string} compare "absolute" or "off"; by default, shares
 * @property {string} column the heatmap's, in ns
 * @property {string} lanes "yes" or "no"
 * @property {string} theme
 * @property {Range | null} range
 * @property {Range | null} baseline in the base recording if there is one
 * @property {Range | null} window what the timeline shows
 * @property {Range | null} baseWindow
 */

const NS_PER_SECOND = 1e9;

/**
 * @param {string} text seconds, as "1.5,2"
 * @returns {Range | null}
 */
function parseRange(text) {
  const [from, until] = text
    .split(",")
    .map((seconds) => Math.round((Number(seconds) * NS_PER_SECOND) / TIME_STEP) * TIME_STEP);
  return from >= 0 && until > from && Number.isFinite(until) ? { from, until } : null;
}

/**
 * @param {string} fragment
 * @returns {State}
 */
function parseState(fragment) {
  const fields = new URLSearchParams(fragment.slice(1));
  const text = (/** @type {keyof State} */ key) => fields.get(key) ?? "";
  return {
    view: text("view"),
    event: text("event"),
    weight: text("weight"),
    process: text("process"),
    thread: text("thread"),
    idle: text("idle"),
    search: text("search"),
    zoom: text("zoom"),
    function: text("function"),
    sort: text("sort"),
    compare: text("compare"),
    column: text("column"),
    lanes: text("lanes"),
    theme: text("theme"),
    range: parseRange(text("range")),
    baseline: parseRange(text("baseline")),
    window: parseRange(text("window")),
    baseWindow: parseRange(text("baseWindow")),
  };
}

/** @param {State} state */
function formatState(state) {
  const fields = new URLSearchParams();
  for (const [key, value] of Object.entries(state)) {
    if (!value) continue;
    if (typeof value === "string") fields.set(key, value);
    else fields.set(key, `${value.from / NS_PER_SECOND},${value.until / NS_PER_SECOND}`);
  }
  return `#${fields.toString().replaceAll("%2C", ",")}`;
}

export class Store {
  state = parseState(location.hash);
  #onChange;
  #pendingFrame = 0;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    addEventListener("popstate", () => this.revert());
  }

  /**
   * Shows a change that is still under way, such as a drag, at most once a frame.
   * @param {Partial<State>} changes
   */
  preview(changes) {
    this.state = { ...this.state, ...changes };
    this.#pendingFrame ||= requestAnimationFrame(() => this.#notify());
  }

  /**
   * Makes a step in the history from these changes and those previewed.
   * @param {Partial<State>} changes
   */
  commit(changes) {
    this.state = { ...this.state, ...changes };
    this.remember();
    this.#notify();
  }

  /** Makes a step in the history from what was previewed. */
  remember() {
    const fragment = formatState(this.state);
    if (fragment !== formatState(parseState(location.hash))) history.pushState(null, "", fragment);
  }

  /** Drops what was only previewed. */
  revert() {
    this.state = parseState(location.hash);
    this.#notify();
  }

  #notify() {
    cancelAnimationFrame(this.#pendingFrame);
    this.#pendingFrame = 0;
    this.#onChange();
  }
}
