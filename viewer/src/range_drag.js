import { hideTooltip } from "./tooltip.js";

/** @import { Range, Store } from "./state.js" */

/**
 * Lets a drag over a canvas select time, from the slot where it began to the slot where it is.
 * @param {HTMLCanvasElement} canvas
 * @param {Store} store
 * @param {(event: PointerEvent) => "range" | "baseline" | null} targetOf what a press would set
 * @param {(event: PointerEvent) => Range} slotAt
 * @param {(event: PointerEvent) => Range | null} clicked what a press with no drag selects
 */
export function selectByDragging(canvas, store, targetOf, slotAt, clicked) {
  const slack = 3;
  /** @type {{press: PointerEvent, target: string, anchor: Range, hasMoved: boolean} | null} */
  let drag = null;

  canvas.addEventListener("pointerdown", (press) => {
    const target = press.button === 0 && targetOf(press);
    if (!target) return;
    drag = { press, target, anchor: slotAt(press), hasMoved: false };
    canvas.setPointerCapture(press.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return;
    drag.hasMoved ||= Math.hypot(event.x - drag.press.x, event.y - drag.press.y) > slack;
    if (!drag.hasMoved) return;
    event.stopImmediatePropagation();
    hideTooltip();
    const slot = slotAt(event);
    const from = Math.min(drag.anchor.from, slot.from);
    store.preview({ [drag.target]: { from, until: Math.max(drag.anchor.until, slot.until) } });
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag?.hasMoved) store.remember();
    else if (drag) store.commit({ [drag.target]: clicked(event) });
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => {
    if (drag) store.revert();
    drag = null;
  });
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}
