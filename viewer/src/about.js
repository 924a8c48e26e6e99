// What is known of a recording besides its stacks: the header line and the Recording view.
import { byId, element, factList } from "./dom.js";
import { counted, formatDuration, formatShare, formatTime } from "./format.js";
import { addTo } from "./memo.js";
import { describeNote } from "./notes.js";
import { countsOf } from "./selection.js";
import { tallier } from "./tally.js";
import { functionOf } from "./tree.js";

/** @import { Fact } from "./dom.js" */
/** @import { Profile, Recording } from "./profile.js" */

const MOST_LISTED = 200;

/** @param {Recording} recording */
function countsByEvent({ series }) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const each of series) {
    const counts = countsOf(each);
    const sum =
      typeof counts === "number" ? counts * each.times.length : counts.reduce((a, b) => a + b);
    addTo(sums, each.event.name, sum);
  }
  return sums;
}

/**
 * @param {Profile} profile
 * @param {Recording} recording
 * @returns {Fact[]}
 */
function cutStacks({ tree, functions }, { series }) {
  const { total, sum } = tallier(tree)(series, "samples", null);
  /** @type {Map<number, number>} */
  const byReason = new Map();
  for (let node = 1; node < tree.size; node++) {
    const fn = functionOf(tree.frames[node]);
    if (functions[fn].kind === "cut") addTo(byReason, fn, total[node]);
  }
  return [...byReason].map(([fn, count]) => [
    functions[fn].name,
    `${counted(count, "sample")} (${formatShare(count, sum)}): ${functions[fn].detail}`,
  ]);
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Fact} describe
 */
function firstFacts(items, describe) {
  const facts = items.slice(0, MOST_LISTED).map(describe);
  if (items.length > MOST_LISTED) facts.push(["", `and ${items.length - MOST_LISTED} more`]);
  return facts;
}

/**
 * @param {string} title
 * @param {Fact[]} facts
 */
function titled(title, facts) {
  return facts.length ? [element("h3", "", title), factList(facts)] : [];
}

/**
 * @param {Profile} profile
 * @param {Recording} recording
 */
function describeRecording(profile, recording) {
  const { name, facts, start, end, damage, notes } = recording;
  const listed = firstFacts(notes, (note) => [formatTime(note.time), describeNote(note)]);
  const length = end ? formatDuration(end - start) : "";
  const counts = [...countsByEvent(recording)];
  const events = firstFacts(counts, ([event, count]) => [event, counted(count, "sample")]);
  return element(
    "section",
    "",
    element("h2", "", recording === profile.base ? `Baseline: ${name}` : name),
    factList([...facts, ["Length", length], ["Damage", damage]]),
    ...titled("Events", events),
    ...titled("Cut stacks", cutStacks(profile, recording)),
    ...titled("Losses, throttles, marks and changes", listed),
  );
}

/** @param {Profile} profile */
export function fillAbout(profile) {
  const recordings = [profile.recording, profile.base].flatMap((each) => each ?? []);
  byId("about").replaceChildren(...recordings.map((each) => describeRecording(profile, each)));
}

/** @param {Profile} profile */
export function fillHeader({ recording, base }) {
  const { name, facts, start, end, notes } = recording;
  const title = base ? `${name} against ${base.name}` : name;
  document.title = `${title} · unspool`;
  byId("title").textContent = title;
  const lost = notes.reduce((sum, { kind, count }) => sum + (kind === "loss" ? count : 0), 0);
  const parts = [
    lost && `${counted(lost, "record")} lost`,
    end && formatDuration(end - start),
    facts.get("Command"),
  ];
  byId("subtitle").textContent = parts.filter(Boolean).join(" · ");
  const damaged = [recording, base].flatMap((each) => (each?.damage ? each : []));
  showNotice(damaged.map((each) => `${each.name}: ${each.damage}`).join(" "));
}

/** @param {string} text */
export function showNotice(text) {
  byId("notice").textContent = text;
  byId("notice").hidden = !text;
}
