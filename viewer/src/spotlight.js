// The stacks that the timeline picks out, to show when they ran: those that match the search and
// pass through the frame that the graph is zoomed to.

/** @import { Matches } from "./search.js" */
/** @import { Tree } from "./tree.js" */

/**
 * @typedef {object} Spotlight
 * @property {Uint8Array} sites 1 for each that is picked out
 * @property {string} reason for the legend
 */

/**
 * @param {Tree} tree
 * @param {number[]} path frames from the outermost
 * @param {Uint8Array} sites
 */
function markBelow({ ends, frames, firstSites }, path, sites) {
  let node = 0;
  for (const frame of path) {
    const end = ends[node++];
    while (node < end && frames[node] !== frame) node = ends[node];
    if (node === end) return;
  }
  sites.fill(1, firstSites[node], firstSites[ends[node]]);
}

/**
 * @param {Tree} tree
 * @param {number[]} path frames from the innermost
 * @param {Uint8Array} sites
 */
function markEndingIn({ size, parents, frames, firstSites }, path, sites) {
  for (let leaf = 1; leaf < size; leaf++) {
    let depth = 0;
    for (let node = leaf; node && frames[node] === path[depth]; node = parents[node]) depth++;
    if (depth === path.length) sites.fill(1, firstSites[leaf], firstSites[leaf + 1]);
  }
}

/**
 * @param {Tree} tree
 * @param {Matches | null} matches
 * @param {string} zoom as `State.zoom`
 * @param {boolean} isInverted
 * @returns {Spotlight | null}
 */
export function findSpotlight(tree, matches, zoom, isInverted) {
  const searched = matches && { sites: matches.sites, reason: "Search" };
  if (!zoom) return searched;
  const sites = new Uint8Array(tree.siteNodes.length);
  (isInverted ? markEndingIn : markBelow)(tree, zoom.split(".").map(Number), sites);
  if (!sites.includes(1)) return searched;
  if (!matches) return { sites, reason: "Zoomed frame" };
  for (let site = 0; site < sites.length; site++) sites[site] &= matches.sites[site];
  return { sites, reason: "Search in the zoomed frame" };
}
