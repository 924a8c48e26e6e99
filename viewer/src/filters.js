// The bar at the top: event, weight, process, thread, idle stacks and the search.
import { byId, find, setOptions, showControl } from "./dom.js";
import { formatShare } from "./format.js";
import { groupByThread } from "./lanes.js";
import { addTo, memo } from "./memo.js";
import { matchedWeight } from "./search.js";
import { eventsWithSamples } from "./selection.js";

/** @import { Recording, Series } from "./profile.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Store } from "./state.js" */

const MOST_OPTIONS = 500;
const TYPING_PAUSE_MS = 700;
const WEIGHT_NAMES = {
  samples: "Samples",
  period: "Event count",
  running: "Running time",
  waiting: "Waiting time",
  wall: "Wall time",
};

/**
 * Names that several share, then each one alone, busiest first.
 * @param {Map<number, string>} names by id
 * @param {string} chosen is always among them
 */
function memberOptions(names, chosen) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const name of names.values()) addTo(counts, name, 1);
  const shared = [...counts].filter(([, count]) => count > 1).slice(0, MOST_OPTIONS);
  const options = [
    ["", `All (${names.size})`],
    ...shared.map(([name, count]) => [`@${name}`, `${name} (all ${count})`]),
    ...[...names].slice(0, MOST_OPTIONS).map(([id, name]) => [String(id), `${name} ${id}`]),
  ];
  const isListed = options.some(([value]) => value === chosen);
  return isListed ? options : [...options, [chosen, chosen.replace(/^@/, "")]];
}

const processOptions = memo((/** @type {Recording} */ { series }, /** @type {string} */ chosen) => {
  const names = new Map();
  for (const { thread } of groupByThread(series)) {
    if (!names.has(thread.pid)) names.set(thread.pid, thread.processName);
  }
  return memberOptions(names, chosen);
});

const threadOptions = memo((/** @type {Series[]} */ series, /** @type {string} */ chosen) => {
  const names = new Map(groupByThread(series).map(({ thread }) => [thread.tid, thread.name]));
  return memberOptions(names, chosen);
});

/** @param {Scene} scene */
function describeMatches({ matches, tally, comparison, scale }) {
  if (!matches) return "";
  const matched = matchedWeight(matches, tally);
  const text = `${formatShare(matched, tally.sum)} match, ${scale.long(matched)}`;
  if (!comparison) return text;
  const before = formatShare(matchedWeight(matches, comparison.tally), comparison.tally.sum);
  return `${text}; ${before} of the baseline`;
}

export class Filters {
  #event = find("event", HTMLSelectElement);
  #weight = find("weight", HTMLSelectElement);
  #process = find("process", HTMLSelectElement);
  #thread = find("thread", HTMLSelectElement);
  #idle = find("idle", HTMLInputElement);
  #search = find("search", HTMLInputElement);
  #events;

  /**
   * @param {Store} store
   * @param {Scene} scene
   */
  constructor(store, { profile: { recording, base } }) {
    this.#events = eventsWithSamples(recording).map(({ name }) => [name, name]);
    showControl(this.#event, this.#events.length > 0);
    const hasIdle = [recording, base].some((each) => each?.series.some(({ isIdle }) => isIdle));
    showControl(this.#idle, hasIdle);

    const actions = {
      event: () => ({ event: this.#event.value, weight: "" }),
      weight: () => ({ weight: this.#weight.value }),
      process: () => ({ process: this.#process.value, thread: "" }),
      thread: () => ({ thread: this.#thread.value }),
      idle: () => ({ idle: this.#idle.checked ? "yes" : "no" }),
      search: () => ({ search: this.#search.value }),
    };
    for (const [id, changes] of Object.entries(actions)) {
      byId(id).addEventListener("change", () => store.commit(changes()));
    }
    let pause = 0;
    this.#search.addEventListener("input", () => {
      store.preview(actions.search());
      clearTimeout(pause);
      pause = setTimeout(() => store.remember(), TYPING_PAUSE_MS);
    });
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { state, profile, side, weights } = scene;
    setOptions(this.#event, this.#events, scene.event?.name ?? "");
    setOptions(this.#weight, weights.map((each) => [each, WEIGHT_NAMES[each]]), scene.weight);
    setOptions(this.#process, processOptions(profile.recording, state.process), state.process);
    setOptions(this.#thread, threadOptions(side.ofProcess, state.thread), state.thread);
    showControl(this.#weight, weights.length > 1);
    showControl(this.#process, this.#process.length > 2 || state.process !== "");
    showControl(this.#thread, this.#thread.length > 2 || state.thread !== "");
    this.#idle.checked = scene.includesIdle;
    if (this.#search.value !== state.search) this.#search.value = state.search;
    byId("matched").textContent = describeMatches(scene);
  }
}
