import { byId, element } from "./dom.js";
import { describeBox, flameLegend } from "./flame_details.js";
import {
  ROW_HEIGHT,
  boxColour,
  functionIn,
  graphOf,
  layOut,
  pathTo,
  zoomedBox,
} from "./flame_layout.js";
import { formatShare } from "./format.js";
import { memo } from "./memo.js";
import { css, inkOn } from "./palette.js";
import { isCode } from "./profile.js";
import { FONT_FAMILY, Surface, fitText } from "./surface.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { functionOf, isInlined } from "./tree.js";

/** @import { Box } from "./boxes.js" */
/** @import { Placed } from "./flame_layout.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Store } from "./state.js" */

export const LABEL_INSET = 4;
export const NARROWEST_LABELLED = 26;
const TRUNK = 0.9;

/** @param {number} frame */
export function labelFont(frame) {
  return `${isInlined(frame) ? "italic " : ""}11.5px ${FONT_FAMILY}`;
}

export class FlameView {
  #host = byId("flame");
  #surface = new Surface(this.#host, () => this.#paint());
  #layOut = memo(layOut);
  #store;
  #scene;
  /** @type {Placed[][]} */
  #rows = [];
  /** @type {Placed | undefined} under the pointer, or reached by the keyboard */
  #marked;

  /**
   * @param {Store} store
   * @param {Scene} scene
   */
  constructor(store, scene) {
    this.#store = store;
    this.#scene = scene;
    const { canvas } = this.#surface;
    canvas.addEventListener("pointermove", (event) => this.#hover(event));
    canvas.addEventListener("pointerleave", () => this.#mark(undefined));
    canvas.addEventListener("click", (event) => {
      const placed = this.#under(event);
      if (placed && event.altKey) this.#openDetails(placed);
      else if (placed) store.commit({ zoom: pathTo(placed.box) });
    });
    this.#host.addEventListener("keydown", (event) => this.#press(event));
    this.#host.addEventListener("blur", () => this.#mark(undefined));
    this.#host.addEventListener("focus", () => {
      if (this.#host.matches(":focus-visible")) this.#visit(this.#zoomedPlace());
    });
    byId("reset-zoom").addEventListener("click", () => store.commit({ zoom: "" }));
  }

  /** @param {Scene} scene */
  draw(scene) {
    const isShown = scene.view === "flame" || scene.view === "inverted";
    const hasZoomed = scene.state.zoom !== this.#scene.state.zoom;
    const hasTurned = scene.view !== this.#scene.view;
    const isFirst = !this.#rows.length;
    this.#scene = scene;
    this.#host.hidden = byId("flame-footer").hidden = !isShown || !graphOf(scene).root.width;
    byId("reset-zoom").hidden = this.#host.hidden || !scene.state.zoom;
    if (this.#host.hidden) return;

    const zoomed = zoomedBox(scene);
    byId("flame-legend").replaceChildren(...flameLegend(scene));
    const share = formatShare(zoomed.value, scene.tally.sum);
    const amount = element("b", "", `${scene.scale.long(zoomed.value)} (${share})`);
    const caption = zoomed.parent ? [amount, ` in ${functionIn(scene, zoomed).label}`] : [];
    byId("zoomed").replaceChildren(...caption);
    this.#paint();
    if (isFirst || hasZoomed || hasTurned) this.#host.scrollTop = this.#topRow(zoomed) * ROW_HEIGHT;
  }

  /**
   * Shows a zoomed frame near the top. Otherwise skips the frames that nearly all stacks share, if
   * they would leave little room for the rest.
   * @param {Box} zoomed
   */
  #topRow(zoomed) {
    const { width, height } = this.#surface;
    const visible = Math.floor(height / ROW_HEIGHT);
    if (zoomed.parent) return zoomed.depth - Math.floor(visible / 4);
    const fork = this.#rows.findIndex((row) => row.every((placed) => placed.width < TRUNK * width));
    return fork > visible / 2 ? fork - 3 : 0;
  }

  #paint() {
    if (this.#host.hidden) return;
    const scene = this.#scene;
    const surface = this.#surface;
    const zoomed = zoomedBox(scene);
    const rows = this.#layOut(graphOf(scene), zoomed, surface.width);
    if (rows !== this.#rows) this.#marked = undefined;
    this.#rows = rows;

    const context = surface.begin(rows.length * ROW_HEIGHT);
    const firstRow = Math.floor(surface.top / ROW_HEIGHT);
    const visible = rows.slice(firstRow, Math.ceil((surface.top + surface.height) / ROW_HEIGHT));
    for (const { box, x, width } of visible.flat()) {
      const y = box.depth * ROW_HEIGHT;
      const colour = boxColour(scene, box, zoomed);
      context.fillStyle = css(colour);
      context.fillRect(x, y, width - Math.min(1, width / 4), ROW_HEIGHT - 1);
      if (width < NARROWEST_LABELLED) continue;
      context.font = labelFont(box.frame);
      context.fillStyle = css(inkOn(colour));
      const label = fitText(context, functionIn(scene, box).label, width - 2 * LABEL_INSET);
      context.fillText(label, x + LABEL_INSET, y + ROW_HEIGHT / 2);
    }
    if (this.#marked) {
      const { box, x, width } = this.#marked;
      context.strokeStyle = css(scene.palette.text);
      context.strokeRect(x + 0.5, box.depth * ROW_HEIGHT + 0.5, width - 1.5, ROW_HEIGHT - 2);
    }
  }

  /** @param {MouseEvent} event */
  #under(event) {
    const { x, y } = this.#surface.pointOf(event);
    const row = this.#rows[Math.floor(y / ROW_HEIGHT)];
    return row?.find((placed) => x >= placed.x && x < placed.x + placed.width);
  }

  /** @param {Placed | undefined} placed */
  #mark(placed) {
    if (!placed) hideTooltip();
    if (placed === this.#marked) return;
    this.#marked = placed;
    this.#surface.canvas.style.cursor = placed ? "pointer" : "";
    this.#paint();
  }

  #describe = memo(describeBox);

  /** @param {PointerEvent} event */
  #hover(event) {
    const placed = this.#under(event);
    this.#mark(placed);
    if (placed) showTooltip(event, ...this.#describe(this.#scene, placed.box));
  }

  /** @param {Placed | undefined} placed */
  #visit(placed) {
    if (!placed) return;
    const y = placed.box.depth * ROW_HEIGHT;
    this.#surface.reveal(y, ROW_HEIGHT);
    this.#mark(placed);
    const point = this.#surface.toWindow({ x: placed.x, y: y + ROW_HEIGHT / 2 });
    showTooltip(point, ...this.#describe(this.#scene, placed.box));
  }

  #zoomedPlace() {
    return this.#rows[zoomedBox(this.#scene).depth]?.[0];
  }

  /** @param {Placed} placed */
  #openDetails({ box }) {
    if (!isCode(functionIn(this.#scene, box))) return;
    this.#store.commit({ view: "functions", function: String(functionOf(box.frame)), zoom: "" });
  }

  /**
   * Down leads to the widest child.
   * @param {Placed} from
   * @param {string} key
   */
  #neighbour(from, key) {
    const { depth, parent } = from.box;
    const row = this.#rows[depth];
    if (key === "ArrowLeft") return row[row.indexOf(from) - 1];
    if (key === "ArrowRight") return row[row.indexOf(from) + 1];
    if (key === "ArrowUp") return this.#rows[depth - 1]?.find(({ box }) => box === parent);
    const children = this.#rows[depth + 1]?.filter(({ box }) => box.parent === from.box);
    return children?.sort((a, b) => b.width - a.width)[0];
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const from = this.#marked ?? this.#zoomedPlace();
    if (!from || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key.startsWith("Arrow")) {
      this.#visit(this.#neighbour(from, event.key));
    } else if (event.key === "Enter") {
      this.#store.commit({ zoom: pathTo(from.box) });
      this.#visit(this.#zoomedPlace());
    } else if (event.key === "d") {
      this.#openDetails(from);
    } else {
      return;
    }
    event.preventDefault();
  }
}
