import { element } from "./dom.js";

export const FONT_FAMILY = "system-ui, -apple-system, 'Segoe UI', Inter, Roboto, sans-serif";

/** @typedef {{x: number, y: number}} Point */

/**
 * A canvas that fills a scrolling host and shows a window onto taller content, so that no stack is
 * too deep and no list of threads too long. Coordinates are the content's, in CSS pixels.
 */
export class Surface {
  canvas = element("canvas", "");
  #content = element("div", "surface", this.canvas);
  #host;

  /**
   * @param {HTMLElement} host
   * @param {() => void} onResize
   * @param {() => void} [onScroll]
   */
  constructor(host, onResize, onScroll = onResize) {
    this.#host = host;
    host.prepend(this.#content);
    host.addEventListener("scroll", onScroll);
    new ResizeObserver(() => {
      if (host.clientWidth) requestAnimationFrame(onResize);
    }).observe(host);
  }

  get width() {
    return this.#host.clientWidth;
  }

  get height() {
    return this.#host.clientHeight;
  }

  get top() {
    return this.#host.scrollTop;
  }

  /**
   * Clears the canvas for drawing.
   * @param {number} [contentHeight] by default, what is visible
   */
  begin(contentHeight = this.height) {
    this.#content.style.height = `${contentHeight}px`;
    const { canvas, width } = this;
    const height = Math.min(contentHeight, this.height);
    const scale = devicePixelRatio;
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(width * scale);
    canvas.height = Math.round(height * scale);
    const context = canvas.getContext("2d");
    if (!context) throw new Error("this browser cannot draw on a canvas");
    context.setTransform(scale, 0, 0, scale, 0, -this.top * scale);
    // Without ligatures, with which some fonts show 0x12 as 0×12 and -> as an arrow.
    context.textRendering = "optimizeSpeed";
    context.textBaseline = "middle";
    context.font = `11px ${FONT_FAMILY}`;
    return context;
  }

  /**
   * @param {MouseEvent} event
   * @returns {Point}
   */
  pointOf(event) {
    const bounds = this.canvas.getBoundingClientRect();
    return { x: event.clientX - bounds.left, y: event.clientY - bounds.top + this.top };
  }

  /**
   * @param {Point} point
   * @returns {Point} in the window
   */
  toWindow({ x, y }) {
    const bounds = this.canvas.getBoundingClientRect();
    return { x: x + bounds.left, y: y + bounds.top - this.top };
  }

  /**
   * Scrolls no further than it takes to show a band of the content.
   * @param {number} y
   * @param {number} height
   */
  reveal(y, height) {
    this.#host.scrollTop = Math.min(y, Math.max(this.top, y + height - this.height));
  }
}

/**
 * As much of the text as fits, in the context's font.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} width
 */
export function fitText(context, text, width) {
  const narrowestLetter = 3;
  let shown = text.slice(0, Math.max(0, width / narrowestLetter));
  let measured = context.measureText(shown).width;
  if (shown === text && measured <= width) return text;
  do {
    const length = Math.min(shown.length - 1, Math.floor((shown.length * width) / measured));
    if (!(length >= 2)) return "";
    shown = shown.slice(0, length).replace(/[\ud800-\udbff]$/, "");
    measured = context.measureText(`${shown}…`).width;
  } while (measured > width);
  return `${shown}…`;
}
