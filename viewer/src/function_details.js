import { button, element } from "./dom.js";
import { formatCount, formatPosition, formatShare } from "./format.js";
import { linesOf, neighboursOf } from "./function_totals.js";
import { amountCell, choosableRow, functionCell, shareCell, table } from "./table.js";

/** @import { Scene } from "./scene.js" */

const FIRST_ROWS = 8;

/**
 * @param {string} title
 * @param {string[]} numberHeadings
 * @param {Map<number, number>} sums
 * @param {(key: number, sum: number) => HTMLElement} makeRow
 * @returns {HTMLElement | ""}
 */
function section(title, numberHeadings, sums, makeRow, limit = FIRST_ROWS) {
  if (!sums.size) return "";
  const largest = [...sums].sort((a, b) => b[1] - a[1] || a[0] - b[0]).slice(0, limit);
  const headings = numberHeadings.map((heading) => element("th", "number", heading));
  const rows = largest.map(([key, sum]) => makeRow(key, sum));
  const rest = sums.size - largest.length;
  const shown = element("section", "", table([element("th", "", title), ...headings], rows));
  const more = () => shown.replaceWith(section(title, numberHeadings, sums, makeRow, 8 * limit));
  if (rest) shown.append(button("quiet", `${formatCount(rest)} more…`, more));
  return shown;
}

/**
 * The file's name comes before its folders, which are the first to be cut off.
 * @param {string} position
 */
function positionCell(position) {
  const split = position.lastIndexOf("/") + 1;
  const folder = element("span", "faint aside", position.slice(0, split));
  const cell = element("td", "", position.slice(split), folder);
  cell.title = position;
  return cell;
}

/**
 * @param {Scene} scene
 * @param {number} fn
 * @param {{self: number, total: number}} amounts
 * @param {(fn: number) => void} choose
 */
export function functionDetails(scene, fn, { self, total }, choose) {
  const { profile, tally, scale } = scene;
  const { name, detail } = profile.functions[fn];
  const { callers, callees } = neighboursOf(profile, tally, fn);
  const lines = linesOf(profile, tally, fn);

  const callRow = (/** @type {number} */ other, /** @type {number} */ sum) =>
    choosableRow(
      () => choose(other),
      functionCell(scene, other),
      amountCell(scene, sum),
      shareCell(sum, total),
    );
  const lineRow = (/** @type {number} */ position, /** @type {number} */ sum) =>
    element(
      "tr",
      "",
      positionCell(formatPosition(profile.positions[position])),
      amountCell(scene, lines.self.get(position) ?? 0),
      amountCell(scene, sum),
      shareCell(sum, total),
    );
  const amount = (/** @type {number} */ value) =>
    `${scale.long(value)} (${formatShare(value, tally.sum)})`;
  const summary = [detail, `self ${amount(self)}`, `total ${amount(total)}`].filter(Boolean);
  return [
    element("h2", "", name),
    element("div", "faint", summary.join(" · ")),
    section("Callers", ["Total", "Share"], callers, callRow),
    section("Callees", ["Total", "Share"], callees, callRow),
    section("Hot lines", ["Self", "Total", "Share"], lines.total, lineRow),
    total && !lines.total.size ? element("p", "faint", "The recording has no lines for it.") : "",
  ];
}
