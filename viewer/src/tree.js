// All stacks as one call tree in preorder, so that a subtree is a run of indexes. A node is a
// function on a path of functions; its sites tell apart the lines along that path.

/** @import { ByteReader } from "./bytes.js" */

/**
 * @typedef {object} Tree node 0 and site 0 are the root; siblings are in order of name
 * @property {number} size
 * @property {Uint32Array} parents
 * @property {Uint32Array} ends the first node after each subtree
 * @property {Uint32Array} frames twice the function, plus one if it is inlined
 * @property {Uint32Array} firstSites with one more entry than there are nodes
 * @property {Uint32Array} siteNodes
 * @property {Uint32Array} siteParents
 * @property {Uint32Array} sitePositions
 */

/** @param {number} frame */
export function functionOf(frame) {
  return frame >>> 1;
}

/** @param {number} frame */
export function isInlined(frame) {
  return (frame & 1) === 1;
}

/**
 * @param {ByteReader} reader
 * @param {Tree} tree
 */
function readShape(reader, { size, parents, ends }) {
  for (let node = 1; node < size; node++) {
    let parent = node - 1;
    for (let climbs = reader.number(); climbs > 0; climbs--) {
      ends[parent] = node;
      parent = parents[parent];
    }
    parents[node] = parent;
  }
  for (let node = size - 1; node > 0; node = parents[node]) ends[node] = size;
  ends[0] = size;
}

/**
 * @param {ByteReader} reader
 * @param {number} functionCount
 * @returns {Tree}
 */
export function readTree(reader, functionCount) {
  const size = reader.number();
  const siteCount = reader.number();
  const tree = {
    size,
    parents: new Uint32Array(size),
    ends: new Uint32Array(size),
    frames: new Uint32Array(size),
    firstSites: new Uint32Array(size + 1),
    siteNodes: new Uint32Array(siteCount),
    siteParents: new Uint32Array(siteCount),
    sitePositions: new Uint32Array(siteCount),
  };
  const { parents, frames, firstSites, siteNodes, siteParents, sitePositions } = tree;
  /** @returns {number[][]} */
  const listPerFunction = () => Array.from({ length: functionCount }, () => []);

  readShape(reader, tree);
  const callees = listPerFunction();
  for (let node = 1; node < size; node++) {
    frames[node] = reader.familiar(callees[functionOf(frames[parents[node]])]);
  }
  for (let node = 0, site = 0; node < size; node++) {
    firstSites[node + 1] = site + reader.number();
    while (site < firstSites[node + 1]) siteNodes[site++] = node;
  }
  for (let site = 1; site < siteCount; site++) {
    siteParents[site] = firstSites[parents[siteNodes[site]]] + reader.number();
  }
  const lines = listPerFunction();
  for (let site = 1; site < siteCount; site++) {
    sitePositions[site] = reader.familiar(lines[functionOf(frames[siteNodes[site]])]);
  }
  return tree;
}
