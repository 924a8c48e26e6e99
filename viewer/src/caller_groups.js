// All stacks, grouped by their innermost frame, then by its caller, and so on. The groups depend on
// no range or filter, so each is sorted once, when the inverted graph first needs it.

/** @import { Profile } from "./profile.js" */

/**
 * @typedef {object} Group a run of `leaves` whose stacks end in the same frames
 * @property {number} frame the outermost of those
 * @property {number} first
 * @property {number} end
 * @property {Group[] | null} callers null until it is split
 */

/** @param {Profile} profile */
function findLeaves({ tree, recording, base }) {
  const isLeaf = new Uint8Array(tree.size);
  for (const { sites } of [...recording.series, ...(base?.series ?? [])]) {
    for (let i = 0; i < sites.length; i++) isLeaf[tree.siteNodes[sites[i]]] = 1;
  }
  const leaves = new Uint32Array(tree.size);
  let count = 0;
  for (let node = 1; node < tree.size; node++) if (isLeaf[node]) leaves[count++] = node;
  return leaves.slice(0, count);
}

export class CallerGroups {
  /** The nodes at which stacks end. */
  leaves;
  /** @type {Group} */
  root;
  #tree;
  /** How far up each leaf's stack has been followed. */
  #cursors;
  #spareLeaves;
  #spareCursors;
  #places;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#tree = profile.tree;
    this.leaves = findLeaves(profile);
    this.root = { frame: profile.tree.frames[0], first: 0, end: this.leaves.length, callers: null };
    this.#cursors = this.leaves.slice();
    this.#spareLeaves = this.leaves.slice();
    this.#spareCursors = this.leaves.slice();
    this.#places = new Uint32Array(2 * profile.functions.length);
  }

  /**
   * Sorts the group's leaves by their next frame, with a counting sort.
   * @param {Group} group
   */
  split(group) {
    const { first, end } = group;
    const { frames, parents } = this.#tree;
    const [leaves, cursors, places] = [this.leaves, this.#cursors, this.#places];
    /** @type {Group[]} */
    const callers = [];
    for (let i = first; i < end; i++) {
      const frame = frames[cursors[i]];
      if (places[frame]++ === 0) callers.push({ frame, first: 0, end: 0, callers: null });
    }
    let start = first;
    for (const caller of callers) {
      caller.first = start;
      caller.end = start += places[caller.frame];
      places[caller.frame] = caller.first;
    }
    for (let i = first; i < end; i++) {
      const place = places[frames[cursors[i]]]++;
      this.#spareLeaves[place] = leaves[i];
      this.#spareCursors[place] = parents[cursors[i]];
    }
    for (let i = first; i < end; i++) {
      leaves[i] = this.#spareLeaves[i];
      cursors[i] = this.#spareCursors[i];
    }
    for (const { frame } of callers) places[frame] = 0;
    return (group.callers = callers.filter(({ frame }) => frame !== this.root.frame));
  }
}
