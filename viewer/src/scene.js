// Works out from the state what the views draw, redoing only what a change affects.
import { memo } from "./memo.js";
import { DARK, LIGHT } from "./palette.js";
import { findMatches } from "./search.js";
import { findEvent, isChosen, isWeighed, scaleOf, weightsOf } from "./selection.js";
import { findSpotlight } from "./spotlight.js";
import { VIEWS } from "./state.js";
import { tallier } from "./tally.js";

/** @import { Palette } from "./palette.js" */
/** @import { Profile, ProfileEvent, Recording, Series, Thread } from "./profile.js" */
/** @import { Matches } from "./search.js" */
/** @import { Scale, Weight } from "./selection.js" */
/** @import { Spotlight } from "./spotlight.js" */
/** @import { State } from "./state.js" */
/** @import { Tally } from "./tally.js" */

/**
 * @typedef {object} Side what is selected of one recording
 * @property {Recording} recording
 * @property {Series[]} ofProcess the event's samples and all spans, whatever the thread and weight
 * @property {Series[]} series those that count
 *
 * @typedef {object} Comparison
 * @property {Tally} tally of the baseline
 * @property {number} factor brings the baseline's amounts to the scale of the selection's
 * @property {boolean} isAbsolute
 *
 * @typedef {object} Scene
 * @property {Profile} profile
 * @property {State} state
 * @property {(typeof VIEWS)[number]} view
 * @property {Palette} palette
 * @property {ProfileEvent | undefined} event
 * @property {Weight[]} weights those on offer
 * @property {Weight} weight
 * @property {Scale} scale
 * @property {boolean} includesIdle
 * @property {Side} side
 * @property {Side | null} baseSide of the base recording
 * @property {Tally} tally
 * @property {Comparison | null} comparison
 * @property {Tally | null} waiting the part of the wall time that was spent off the CPU
 * @property {Matches | null} matches
 * @property {Spotlight | null} spotlight
 */

export const PREFERS_DARK = matchMedia("(prefers-color-scheme: dark)");

/**
 * Ids differ between runs, so the base recording's threads are chosen by the names that the chosen
 * ones have.
 * @param {Profile} profile
 * @param {Recording} recording
 * @param {string} choice
 * @param {"pid" | "tid"} id
 * @param {"processName" | "name"} name
 * @returns {(thread: Thread) => boolean}
 */
function threadTest(profile, recording, choice, id, name) {
  const test = (/** @type {Thread} */ thread) => isChosen(choice, thread[id], thread[name]);
  if (recording === profile.recording || !choice || choice.startsWith("@")) return test;
  const chosen = profile.recording.series.map(({ thread }) => thread).filter(test);
  const names = new Set(chosen.map((thread) => thread[name]));
  return (thread) => names.has(thread[name]);
}

/**
 * @param {Profile} profile
 * @param {Recording} recording
 */
function sideChooser(profile, recording) {
  /**
   * @param {string | undefined} eventName
   * @param {Weight} weight
   * @param {string} process
   * @param {string} thread
   * @param {boolean} includesIdle
   * @returns {Side}
   */
  const choose = (eventName, weight, process, thread, includesIdle) => {
    const event = findEvent(recording, eventName);
    const inProcess = threadTest(profile, recording, process, "pid", "processName");
    const inThread = threadTest(profile, recording, thread, "tid", "name");
    const ofProcess = recording.series.filter(
      (each) =>
        (each.event === event || each.isSpans) &&
        (includesIdle || !each.isIdle) &&
        inProcess(each.thread),
    );
    const series = ofProcess.filter(
      (each) => isWeighed(each, event, weight) && inThread(each.thread),
    );
    return { recording, ofProcess, series };
  };
  return memo(choose);
}

/**
 * @param {Profile} profile
 * @param {string} eventName
 * @param {string} weightName
 */
function chooseMeasure({ recording, firstWeight }, eventName, weightName) {
  const event = findEvent(recording, eventName);
  const weights = weightsOf(recording, event);
  const usual = firstWeight === "samples" ? [] : [firstWeight, "running"];
  const wanted = [weightName, ...usual].map((name) => weights.find((each) => each === name));
  const weight = wanted.find(Boolean) ?? weights[0];
  return { event, weights, weight, scale: scaleOf(weight) };
}

/**
 * @param {Tally} tally
 * @param {Tally} baseline
 * @param {boolean} isAbsolute
 * @returns {Comparison}
 */
function compare(tally, baseline, isAbsolute) {
  const factor = isAbsolute || !tally.sum || !baseline.sum ? 1 : tally.sum / baseline.sum;
  return { tally: baseline, factor, isAbsolute };
}

/**
 * @param {Profile} profile
 * @returns {(state: State) => Scene}
 */
export function sceneMaker(profile) {
  const measureOf = memo(chooseMeasure);
  const sideOf = sideChooser(profile, profile.recording);
  const baseSideOf = profile.base && sideChooser(profile, profile.base);
  const tallyOf = memo(tallier(profile.tree));
  // The baseline and the waiting part are never shown together.
  const secondTallyOf = memo(tallier(profile.tree));
  const spansOf = memo((/** @type {Side} */ side) => side.series.filter((each) => each.isSpans));
  const comparisonOf = memo(compare);
  const matchesOf = memo(findMatches);
  const spotlightOf = memo(findSpotlight);

  return (state) => {
    const measure = measureOf(profile, state.event, state.weight);
    const { event, weight } = measure;
    const includesIdle = state.idle ? state.idle === "yes" : profile.startsWithIdle;
    const { process, thread } = state;
    const side = sideOf(event?.name, weight, process, thread, includesIdle);
    const baseSide = baseSideOf?.(event?.name, weight, process, thread, includesIdle) ?? null;
    const tally = tallyOf(side.series, weight, state.range);

    let comparison = null;
    let waiting = null;
    if ((baseSide || state.baseline) && state.compare !== "off") {
      const baseline = secondTallyOf((baseSide ?? side).series, weight, state.baseline);
      comparison = comparisonOf(tally, baseline, state.compare === "absolute");
    } else if (weight === "wall") {
      waiting = secondTallyOf(spansOf(side), weight, state.range);
    }
    const isDark = state.theme ? state.theme === "dark" : PREFERS_DARK.matches;
    const view = VIEWS.find((each) => each === state.view) ?? "flame";
    const matches = matchesOf(profile, state.search);
    return {
      profile,
      state,
      view,
      palette: isDark ? DARK : LIGHT,
      ...measure,
      includesIdle,
      side,
      baseSide,
      tally,
      comparison,
      waiting,
      matches,
      spotlight: spotlightOf(profile.tree, matches, state.zoom, view === "inverted"),
    };
  };
}
