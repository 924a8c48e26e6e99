// Keys that work anywhere. Most just press a button, and so do nothing while it is hidden.
import { byId } from "./dom.js";

/** @import { State, Store } from "./state.js" */

/** @type {Record<string, string | undefined>} */
const BUTTONS = {
  1: "view-flame",
  2: "view-inverted",
  3: "view-functions",
  4: "view-about",
  "?": "show-help",
  b: "set-baseline",
  f: "save-folded",
  s: "save-svg",
  t: "switch-theme",
  z: "zoom-time",
  Z: "whole-time",
};

/** @type {Record<string, string | undefined>} */
const PLACES = {
  "/": "#search",
  h: "#heatmap",
  g: "#flame:not([hidden]), #functions:not([hidden]) [aria-selected=true], #about:not([hidden])",
};

/**
 * @param {State} state
 * @returns {Partial<State>}
 */
function stepBack({ zoom, search, range }) {
  if (zoom) return { zoom: "" };
  if (search) return { search: "" };
  return range ? { range: null } : { baseline: null };
}

/**
 * @param {Store} store
 * @param {KeyboardEvent} event
 */
function press(store, event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (document.querySelector("dialog[open]")) return;
  if (target === byId("search")) {
    if (key === "Escape") store.commit({ search: "" });
    if (key === "Escape" || key === "Enter") byId("search").blur();
    return;
  }
  const [id, place] = [BUTTONS[key], PLACES[key]];
  if (key === "Escape") store.commit(stepBack(store.state));
  else if (id && byId(id).offsetParent) byId(id).click();
  else if (place) /** @type {HTMLElement | null} */ (document.querySelector(place))?.focus();
  else return;
  event.preventDefault();
}

/** @param {Store} store */
export function listenToKeys(store) {
  addEventListener("keydown", (event) => press(store, event));
}
