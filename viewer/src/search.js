import { functionOf } from "./tree.js";

/** @import { Profile } from "./profile.js" */
/** @import { Tally } from "./tally.js" */

/**
 * @typedef {object} Matches
 * @property {Uint8Array} functions 1 for each whose name matches
 * @property {Uint8Array} sites 1 for each whose stack holds a match
 * @property {number[]} outermost the nodes that match and lie under no other match
 */

/**
 * Takes the text both as it is and as a regular expression, so that `operator[]` and `^Py` both
 * work. Case matters only if the text has a capital.
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function matcher(text) {
  const flags = /\p{Lu}/u.test(text.replace(/\\./g, "")) ? "" : "i";
  const literal = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags);
  try {
    const pattern = new RegExp(text, flags);
    return (name) => literal.test(name) || pattern.test(name);
  } catch {
    return (name) => literal.test(name);
  }
}

/**
 * @param {Profile} profile
 * @param {string} text
 * @returns {Matches | null}
 */
export function findMatches({ functions, tree }, text) {
  if (!text) return null;
  const isMatch = matcher(text);
  const matching = Uint8Array.from(functions, ({ kind, name }) =>
    Number(kind !== "root" && kind !== "thread" && isMatch(name)),
  );
  const sites = new Uint8Array(tree.siteNodes.length);
  const outermost = [];
  for (let node = 0; node < tree.size; node++) {
    if (!matching[functionOf(tree.frames[node])]) continue;
    outermost.push(node);
    sites.fill(1, tree.firstSites[node], tree.firstSites[tree.ends[node]]);
    node = tree.ends[node] - 1;
  }
  return { functions: matching, sites, outermost };
}

/**
 * The weight of the stacks that hold a match, each counted once.
 * @param {Matches} matches
 * @param {Tally} tally
 */
export function matchedWeight({ outermost }, { total }) {
  return outermost.reduce((sum, node) => sum + total[node], 0);
}
