// Decodes what src/view/page_data.c writes, in the same order. Times are ns from the first sample.
import { ByteReader } from "./bytes.js";
import { readTree } from "./tree.js";

/** @import { Tree } from "./tree.js" */

// Each list follows the C enum of the same name.
const FUNCTION_KINDS = /** @type {const} */ (["root", "thread", "cut", "user", "kernel", "jit"]);
const EVENT_KINDS = /** @type {const} */ (["counter", "clock", "tracepoint", "probe", "off-cpu"]);
const WAIT_STATES = /** @type {const} */ (["running", "sleeping", "I/O", "preempted"]);
const NOTE_KINDS = /** @type {const} */ (["loss", "throttle", "unthrottle", "mark", "change"]);
const WEIGHTS = /** @type {const} */ (["samples", "period", "wall"]);

/** Samples are placed to the microsecond, and so are the ends of a range. Spans are exact. */
export const TIME_STEP = 1000;

/**
 * @typedef {(typeof FUNCTION_KINDS)[number]} FunctionKind
 * @typedef {(typeof WAIT_STATES)[number]} WaitState
 * @typedef {(typeof NOTE_KINDS)[number]} NoteKind
 *
 * @typedef {object} ProfileFunction code, or a frame that stands for a thread or a cut stack
 * @property {FunctionKind} kind
 * @property {boolean} lacksSymbol
 * @property {string} name
 * @property {string} label the name without C++ or Rust types, or the linker's suffix
 * @property {string} detail the binary's name, or why a stack was cut
 *
 * @typedef {{file: string, line: number}} Position
 * @typedef {{pid: number, tid: number, name: string, processName: string}} Thread
 *
 * @typedef {object} ProfileEvent
 * @property {string} name
 * @property {(typeof EVENT_KINDS)[number]} kind
 * @property {boolean} isAggregated it has no times, and each period counts samples
 *
 * @typedef {number | Float64Array} Column one number if all samples have the same
 *
 * @typedef {object} Series samples that every filter takes or leaves together, in time order
 * @property {ProfileEvent} event
 * @property {Thread} thread
 * @property {WaitState} wait
 * @property {boolean} isIdle
 * @property {boolean} isSpans off the CPU, each for its period
 * @property {Float64Array} times
 * @property {Uint32Array} sites where each stack ends
 * @property {Column} periods
 * @property {Column} walls the ns that each stands for; 0 if the event does not tell
 * @property {number} reach the longest span, or 0
 *
 * @typedef {{kind: NoteKind, time: number, count: number, text: string, event: string}} Note
 *
 * @typedef {object} Recording
 * @property {string} name
 * @property {string} damage what is missing from it, if anything
 * @property {Map<string, string>} facts
 * @property {number} start later than 0 if the page was made with --time
 * @property {number} end 0 if it has no times
 * @property {number} interval between the samples of a running thread
 * @property {Note[]} notes in time order
 * @property {ProfileEvent[]} events
 * @property {Series[]} series
 *
 * @typedef {object} Profile
 * @property {(typeof WEIGHTS)[number]} firstWeight
 * @property {boolean} startsWithIdle
 * @property {ProfileFunction[]} functions
 * @property {Position[]} positions
 * @property {Tree} tree the stacks of both recordings
 * @property {Recording} recording
 * @property {Recording | undefined} base
 */

/**
 * @param {Column} column
 * @param {number} index
 */
export function valueAt(column, index) {
  return typeof column === "number" ? column : column[index];
}

/** @param {ProfileFunction} fn */
export function isCode({ kind }) {
  return kind === "user" || kind === "kernel" || kind === "jit";
}

/**
 * @param {ByteReader} reader
 * @param {Series} series
 */
function readTimes(reader, { times, isSpans }) {
  const unit = isSpans ? 1 : TIME_STEP;
  for (let i = 0, time = 0; i < times.length; i++) times[i] = time += reader.number() * unit;
}

/**
 * @param {ByteReader} reader
 * @param {Series} series
 */
function readSites(reader, { sites }) {
  for (let i = 0, site = 0; i < sites.length; i++) sites[i] = site += reader.signed();
}

/**
 * @param {ByteReader} reader
 * @param {Series} series
 */
function readWeights(reader, series) {
  const isConstant = reader.flag();
  const periods = new Float64Array(isConstant ? 1 : series.times.length);
  for (let i = 0; i < periods.length; i++) periods[i] = reader.number();
  series.periods = isConstant ? periods[0] : periods;
  series.walls = reader.flag() ? series.periods : reader.number();
  if (series.isSpans) series.reach = periods.reduce((a, b) => Math.max(a, b));
}

/**
 * @param {ByteReader} reader
 * @param {ProfileEvent[]} events
 */
function readSeries(reader, events) {
  const threads = reader.list(() => ({
    pid: reader.signed(),
    tid: reader.signed(),
    name: reader.text(),
    processName: reader.text(),
  }));
  const all = reader.list(() => {
    const event = events[reader.number()];
    const count = reader.number();
    return {
      event,
      thread: threads[reader.number()],
      wait: WAIT_STATES[reader.number()] ?? "sleeping",
      isIdle: reader.flag(),
      isSpans: event.kind === "off-cpu",
      times: new Float64Array(count),
      sites: new Uint32Array(count),
      periods: 0,
      walls: 0,
      reach: 0,
    };
  });
  for (const readColumn of [readTimes, readSites, readWeights]) {
    for (const series of all) readColumn(reader, series);
  }
  return all;
}

/**
 * @param {ByteReader} reader
 * @returns {Recording}
 */
function readRecording(reader) {
  const head = {
    name: reader.text(),
    damage: reader.text(),
    facts: new Map(reader.list(() => [reader.text(), reader.text()])),
    start: reader.number() * TIME_STEP,
    end: reader.number() * TIME_STEP,
    interval: reader.number(),
    notes: reader.list(() => ({
      kind: NOTE_KINDS[reader.number()],
      time: reader.number() * TIME_STEP,
      count: reader.number(),
      text: reader.text(),
      event: reader.text(),
    })),
    events: reader.list(() => ({
      name: reader.text(),
      kind: EVENT_KINDS[reader.number()] ?? "counter",
      isAggregated: reader.flag(),
    })),
  };
  return { ...head, series: readSeries(reader, head.events) };
}

/**
 * @param {Uint8Array} bytes
 * @returns {Profile}
 */
export function readProfile(bytes) {
  const reader = new ByteReader(bytes);
  const firstWeight = WEIGHTS[reader.number()];
  const startsWithIdle = reader.flag();
  const texts = reader.list(() => reader.text());
  const functions = reader.list(() => {
    const kind = FUNCTION_KINDS[reader.number()];
    const lacksSymbol = reader.flag();
    const [name, detail] = [texts[reader.number()], texts[reader.number()]];
    const label = (reader.text() || name).replace(/\.lto_priv\.\d+/, "");
    return { kind, lacksSymbol, name, detail, label };
  });
  const positions = reader.list(() => ({ file: texts[reader.number()], line: reader.number() }));
  const tree = readTree(reader, functions.length);
  const [recording, base] = reader.list(() => readRecording(reader));
  return { firstWeight, startsWithIdle, functions, positions, tree, recording, base };
}
