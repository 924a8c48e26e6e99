import { byId } from "./dom.js";

/** @import { Point } from "./surface.js" */

const GAP = 14;

/**
 * Shows the content beside a point of the window, on whichever side has room.
 * @param {Point} point
 * @param {...Node} content
 */
export function showTooltip({ x, y }, ...content) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.max(0, Math.min(x + GAP, innerWidth - width - GAP));
  const top = y + GAP + height < innerHeight ? y + GAP : Math.max(0, y - GAP - height);
  tooltip.style.transform = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
