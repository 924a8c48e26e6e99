import { button, byId, element } from "./dom.js";
import { describeChange } from "./flame_details.js";
import { counted } from "./format.js";
import { functionDetails } from "./function_details.js";
import { totalsByFunction } from "./function_totals.js";
import { memo } from "./memo.js";
import { isCode } from "./profile.js";
import { amountCell, choosableRow, functionCell, shareCell, table } from "./table.js";

/** @import { Scene } from "./scene.js" */
/** @import { Store } from "./state.js" */

/**
 * @typedef {object} TableColumn
 * @property {string} id as `State.sort` names it
 * @property {string} heading
 * @property {string} className
 * @property {(fn: number) => number | string} rank numbers sort largest first, texts from A
 * @property {(fn: number) => HTMLElement} cell
 */

/** Few, since the browser lays each one out again at every step of a drag. */
const FIRST_ROWS = 40;
const totalsOf = memo(totalsByFunction);
const baselineTotalsOf = memo(totalsByFunction);

/**
 * @param {Scene} scene
 * @param {"self" | "total"} id
 * @param {string} heading
 * @returns {TableColumn[]}
 */
function amountColumns(scene, id, heading) {
  const { profile, tally, comparison } = scene;
  const amounts = totalsOf(profile, tally)[id];
  const common = { id, className: "number", rank: (/** @type {number} */ fn) => amounts[fn] };
  /** @type {TableColumn[]} */
  const columns = [
    { ...common, heading, cell: (fn) => amountCell(scene, amounts[fn]) },
    { ...common, heading: "%", cell: (fn) => shareCell(amounts[fn], tally.sum) },
  ];
  if (!comparison) return columns;
  const before = baselineTotalsOf(profile, comparison.tally)[id];
  const rank = (/** @type {number} */ fn) => amounts[fn] - before[fn] * comparison.factor;
  const cell = (/** @type {number} */ fn) => {
    const direction = ["less", "", "more"][Math.sign(rank(fn)) + 1];
    return element("td", `number ${direction}`, describeChange(scene, amounts[fn], before[fn]));
  };
  return [...columns, { id: `${id}-change`, heading: "Change", className: "number", rank, cell }];
}

/**
 * @param {Scene} scene
 * @returns {TableColumn[]}
 */
function columnsOf(scene) {
  const { functions } = scene.profile;
  return [
    ...amountColumns(scene, "self", "Self"),
    ...amountColumns(scene, "total", "Total"),
    {
      id: "name",
      heading: "Function",
      className: "",
      rank: (fn) => functions[fn].label,
      cell: (fn) => functionCell(scene, fn),
    },
    {
      id: "binary",
      heading: "Binary",
      className: "binary",
      rank: (fn) => functions[fn].detail,
      cell: (fn) => element("td", "binary", functions[fn].detail),
    },
  ];
}

/**
 * The functions that have samples and match the search, in order.
 * @param {Scene} scene
 * @param {TableColumn} column
 * @param {boolean} isReversed
 */
function listFunctions({ profile, tally, comparison, matches }, column, isReversed) {
  const { total } = totalsOf(profile, tally);
  const before = comparison && baselineTotalsOf(profile, comparison.tally).total;
  const listed = [...profile.functions.keys()].filter(
    (fn) =>
      (total[fn] || before?.[fn]) &&
      isCode(profile.functions[fn]) &&
      (!matches || matches.functions[fn]),
  );
  const ranks = profile.functions.map((_, fn) => column.rank(fn));
  const sign = isReversed === (column.className === "number") ? 1 : -1;
  return listed.sort(
    (a, b) =>
      sign * (Number(ranks[a] > ranks[b]) - Number(ranks[a] < ranks[b])) || total[b] - total[a],
  );
}

export class FunctionTable {
  #list = byId("function-list");
  #details = byId("function-details");
  #rowLimit = FIRST_ROWS;
  #store;

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    this.#list.addEventListener("keydown", (event) => {
      if (!(event.target instanceof HTMLTableRowElement)) return;
      const { previousElementSibling: above, nextElementSibling: below } = event.target;
      const next = { ArrowUp: above, ArrowDown: below }[event.key];
      if (!(next instanceof HTMLElement)) return;
      event.preventDefault();
      next.scrollIntoView({ block: "nearest" });
      next.click();
    });
    this.#list.addEventListener("scroll", () => {
      const { scrollTop, clientHeight, scrollHeight, lastChild } = this.#list;
      const isNearEnd = scrollTop + 1.2 * clientHeight > scrollHeight;
      if (isNearEnd && lastChild instanceof HTMLButtonElement) lastChild.click();
    });
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { state, profile, tally, comparison } = scene;
    byId("functions").hidden = scene.view !== "functions" || !(tally.sum || comparison?.tally.sum);
    if (byId("functions").hidden) return;
    const columns = columnsOf(scene);
    const usual = comparison ? "self-change" : "self";
    const isReversed = state.sort.startsWith("-");
    const withId = (/** @type {string} */ id) => columns.find((column) => column.id === id);
    const sorted = withId(state.sort.replace(/^-/, "")) ?? withId(usual) ?? columns[0];
    const listed = listFunctions(scene, sorted, isReversed);
    const asked = state.function ? profile.functions[Number(state.function)] : undefined;
    const chosen = asked ? Number(state.function) : listed.at(0);
    const choose = (/** @type {number} */ fn) => this.#store.commit({ function: String(fn) });

    const headings = columns.map((column) => this.#heading(column, column === sorted, isReversed));
    const rows = listed.slice(0, this.#rowLimit).map((fn) => {
      const row = choosableRow(() => choose(fn), ...columns.map(({ cell }) => cell(fn)));
      row.ariaSelected = String(fn === chosen);
      row.tabIndex = fn === chosen ? 0 : -1;
      return row;
    });
    const rest = listed.length - rows.length;
    const more = button("", `Show more of ${counted(rest, "other function")}`, () => {
      this.#rowLimit *= 2;
      this.draw(scene);
    });
    this.#replaceList(table(headings, rows), rest ? more : "");

    const { self, total } = totalsOf(profile, tally);
    this.#details.replaceChildren(
      ...(chosen === undefined
        ? [element("p", "faint", "No function matches.")]
        : functionDetails(scene, chosen, { self: self[chosen], total: total[chosen] }, choose)),
    );
  }

  /**
   * Keeps the keyboard's place: on the same heading, or else on the chosen row.
   * @param {...(Node | string)} content
   */
  #replaceList(...content) {
    const focused = document.activeElement;
    const hadFocus = byId("functions").contains(focused);
    const column = focused?.closest("th")?.cellIndex;
    this.#list.replaceChildren(...content);
    const chosenRow = this.#list.querySelector("[aria-selected=true]");
    const next = column === undefined ? chosenRow : this.#list.querySelectorAll("button")[column];
    if (hadFocus && next instanceof HTMLElement) next.focus({ preventScroll: true });
  }

  /**
   * @param {TableColumn} column
   * @param {boolean} isSorted
   * @param {boolean} isReversed
   */
  #heading({ id, heading, className }, isSorted, isReversed) {
    const sort = isSorted && !isReversed ? `-${id}` : id;
    const cell = element("th", className, button("", heading, () => this.#store.commit({ sort })));
    const isDescending = (className === "number") !== isReversed;
    if (isSorted) cell.ariaSort = isDescending ? "descending" : "ascending";
    return cell;
  }
}
