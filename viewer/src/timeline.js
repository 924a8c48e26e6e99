// The panel above the graph: heatmaps, lanes, and the controls for ranges of time.
import { byId, element, find, setOptions } from "./dom.js";
import { rampLegend } from "./flame_details.js";
import { counted, formatDuration, formatRange } from "./format.js";
import { columnChoices, shownRange } from "./heat_grid.js";
import { Heatmap } from "./heatmap.js";
import { Lanes } from "./lanes.js";

/** @import { Scene } from "./scene.js" */
/** @import { Range, Store } from "./state.js" */

/**
 * @param {string} label
 * @param {Range | null} range
 * @param {string} otherwise
 */
function rangeText(label, range, otherwise) {
  if (!range) return [otherwise];
  const length = formatDuration(range.until - range.from);
  return [label, element("b", "", formatRange(range)), ` (${length})`];
}

/** @param {Scene} scene */
function describeRanges({ state: { range, baseline } }) {
  if (!baseline) return rangeText("", range, "Drag to select a range of time");
  return [
    ...rangeText("", range, "Drag to select a range. For now, the whole recording"),
    ...rangeText(" against the baseline ", baseline, ""),
  ];
}

export class Timeline {
  #column = find("column", HTMLSelectElement);
  #showLanes = find("show-lanes", HTMLInputElement);
  #scene;
  #heatmap;
  #baseHeatmap;
  #lanes;

  /**
   * @param {Store} store
   * @param {Scene} scene of a recording with times
   */
  constructor(store, scene) {
    this.#scene = scene;
    const { recording, base } = scene.profile;
    const redraw = () => this.draw(this.#scene);
    byId("base-heatmap").hidden = !base?.end;
    if (base?.end) {
      this.#baseHeatmap = new Heatmap(byId("base-heatmap"), store, scene, base, redraw);
    }
    this.#heatmap = new Heatmap(byId("heatmap"), store, scene, recording, redraw);
    this.#lanes = new Lanes(store, scene, this.#heatmap.heat.grid);

    const actions = {
      "zoom-time": () => {
        const { range, baseline, window: shown, baseWindow } = store.state;
        return { window: range ?? shown, baseWindow: (base && baseline) ?? baseWindow };
      },
      "whole-time": () => ({ window: null, baseWindow: null }),
      "set-baseline": () => ({ baseline: store.state.range, range: null, compare: "" }),
      "clear-range": () => ({ baseline: null, range: null }),
    };
    for (const [id, changes] of Object.entries(actions)) {
      byId(id).addEventListener("click", () => store.commit(changes()));
    }
    this.#column.addEventListener("change", () => store.commit({ column: this.#column.value }));
    this.#showLanes.addEventListener("change", () => {
      store.commit({ lanes: this.#showLanes.checked ? "yes" : "no" });
    });
  }

  /** @param {Scene} scene */
  draw(scene) {
    this.#scene = scene;
    const { state, profile } = scene;
    byId("range").replaceChildren(...describeRanges(scene));
    byId("zoom-time").hidden = !state.range && !(profile.base && state.baseline);
    byId("whole-time").hidden = !state.window && !state.baseWindow;
    byId("set-baseline").hidden = !state.range || Boolean(profile.base || state.baseline);
    byId("clear-range").hidden = !state.range && !state.baseline;
    // The lanes span the panel, so beside a second heatmap they would not line up with their own.
    this.#showLanes.checked = state.lanes ? state.lanes === "yes" : !this.#baseHeatmap;
    byId("lanes").hidden = !this.#showLanes.checked;

    this.#baseHeatmap?.draw(scene);
    this.#heatmap.draw(scene);
    const { grid } = this.#heatmap.heat;
    this.#lanes.draw(scene, grid);
    byId("heat-legend").replaceChildren(this.#legend());
    const shown = shownRange(profile.recording, state.window);
    const lengths = columnChoices(shown, this.#heatmap.plotWidth);
    const options = lengths.map((length) => [String(length), formatDuration(length)]);
    setOptions(this.#column, options, String(grid.column));
  }

  /** Two heatmaps have a scale each, so then it gives no number. */
  #legend() {
    const { spotlight } = this.#scene;
    const { grid, hottest, stops } = this.#heatmap.heat;
    const most = `${counted(hottest, "sample")} in ${formatDuration(grid.length)}`;
    const least = spotlight ? `${spotlight.reason}: 0` : "0";
    return rampLegend(least, stops, this.#baseHeatmap ? "more samples" : most);
  }
}
