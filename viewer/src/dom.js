// Elements are built from text alone, so no name from a recording is ever parsed as markup.

/**
 * The element with this id in page.html.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} called ${id}`);
  return found;
}

/** @param {string} id */
export function byId(id) {
  return find(id, HTMLElement);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} className
 * @param {string} label
 * @param {() => void} action
 */
export function button(className, label, action) {
  const made = element("button", className, label);
  made.addEventListener("click", action);
  return made;
}

/** @param {string} colour */
export function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

/** @typedef {[label: string, value: Node | string]} Fact */

/**
 * Leaves out the facts whose value is empty.
 * @param {Fact[]} facts
 */
export function factList(facts) {
  const list = element("dl", "facts");
  for (const [label, value] of facts) {
    if (value) list.append(element("dt", "", label), element("dd", "", value));
  }
  return list;
}

/**
 * Leaves the options alone if they are the same, so that an open menu stays open.
 * @param {HTMLSelectElement} select
 * @param {string[][]} options each a value and a label
 * @param {string} chosen
 */
export function setOptions(select, options, chosen) {
  const old = select.options;
  const isSame = (/** @type {string[]} */ [value, label], /** @type {number} */ i) =>
    old[i].value === value && old[i].textContent === label;
  if (old.length !== options.length || !options.every(isSame)) {
    select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  }
  select.value = chosen;
}

/**
 * Shows or hides a control together with its label.
 * @param {HTMLElement} control
 * @param {boolean} isShown
 */
export function showControl(control, isShown) {
  (control.closest("label") ?? control).hidden = !isShown;
}
