// The bar above the graph: the choice of view, the total, and saving.
import { fillAbout } from "./about.js";
import { byId, element, find, setOptions, showControl } from "./dom.js";
import { counted } from "./format.js";
import { saveFolded, saveSvg } from "./save.js";
import { VIEWS } from "./state.js";

/** @import { Scene } from "./scene.js" */
/** @import { Store } from "./state.js" */

const COMPARISONS = [
  ["", "Shares"],
  ["absolute", "Amounts"],
  ["off", "Off"],
];

/** @param {Scene} scene */
function describeTotal({ tally, comparison, scale, weight }) {
  const parts = [element("b", "", scale.long(tally.sum)), ""];
  if (weight !== "samples") parts.push(` in ${counted(tally.count, "sample")}`);
  if (comparison) parts.push(` against ${scale.long(comparison.tally.sum)}`);
  return parts;
}

/** @param {Scene} scene */
function whyNothing({ profile, includesIdle }) {
  const { series } = profile.recording;
  if (!series.length) return "This page holds no samples.";
  if (!includesIdle && series.every(({ isIdle }) => isIdle)) {
    return "Every sample is idle. Tick “Idle stacks” to see them.";
  }
  return "No samples match this range and these filters.";
}

export class ViewBar {
  #compare = find("compare", HTMLSelectElement);
  #scene;

  /**
   * @param {Store} store
   * @param {Scene} scene
   */
  constructor(store, scene) {
    this.#scene = scene;
    for (const view of VIEWS) {
      byId(`view-${view}`).addEventListener("click", () => {
        if (view !== this.#scene.view) store.commit({ view, zoom: "" });
      });
    }
    this.#compare.addEventListener("change", () => store.commit({ compare: this.#compare.value }));
    byId("save-svg").addEventListener("click", () => saveSvg(this.#scene));
    byId("save-folded").addEventListener("click", () => saveFolded(this.#scene));
  }

  /** @param {Scene} scene */
  draw(scene) {
    this.#scene = scene;
    const { view, state, profile, tally, comparison } = scene;
    for (const each of VIEWS) byId(`view-${each}`).ariaPressed = String(each === view);
    const total = byId("total");
    total.replaceChildren(...describeTotal(scene));
    total.title = `Exactly ${tally.sum}`;
    setOptions(this.#compare, COMPARISONS, state.compare);
    showControl(this.#compare, Boolean(profile.base || state.baseline));

    const isEmpty = !tally.sum && !comparison?.tally.sum;
    byId("save-svg").hidden = isEmpty || view === "about" || view === "functions";
    byId("save-folded").hidden = isEmpty || view === "about";
    byId("nothing").hidden = !isEmpty || view === "about";
    if (isEmpty) byId("nothing").textContent = whyNothing(scene);
    byId("about").hidden = view !== "about";
    if (view === "about" && !byId("about").firstChild) fillAbout(profile);
  }
}
