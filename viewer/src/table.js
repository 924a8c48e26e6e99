// The cells and rows that the function table and the details beside it share.
import { element, swatch } from "./dom.js";
import { formatShare } from "./format.js";
import { along, css } from "./palette.js";

/** @import { Scene } from "./scene.js" */

/**
 * A percentage over a bar of that length.
 * @param {number} part
 * @param {number} whole
 */
export function shareCell(part, whole) {
  const cell = element("td", "number share", formatShare(part, whole));
  cell.style.setProperty("--width", `${(100 * part) / (whole || 1)}%`);
  return cell;
}

/**
 * @param {Scene} scene
 * @param {number} amount
 */
export function amountCell({ scale }, amount) {
  return element("td", "number", scale.short(amount));
}

/**
 * @param {Scene} scene
 * @param {number} fn
 */
export function functionCell({ profile, palette }, fn) {
  const { name, label, kind } = profile.functions[fn];
  const cell = element("td", "", swatch(css(along(palette.frames[kind], 0.5))), label);
  if (label !== name) cell.append(element("span", "faint aside", name));
  cell.title = name;
  return cell;
}

/**
 * @param {() => void} choose
 * @param {...HTMLElement} cells
 */
export function choosableRow(choose, ...cells) {
  const row = element("tr", "", ...cells);
  row.tabIndex = 0;
  row.addEventListener("click", choose);
  row.addEventListener("keydown", (event) => {
    if (event.key === "Enter") choose();
  });
  return row;
}

/**
 * @param {HTMLElement[]} headings
 * @param {HTMLElement[]} rows
 */
export function table(headings, rows) {
  const body = element("tbody", "");
  for (const row of rows) body.append(row);
  return element("table", "", element("thead", "", element("tr", "", ...headings)), body);
}
