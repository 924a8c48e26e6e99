/**
 * Wraps a function so that it runs again only when an argument is not what it was last time.
 * @template {unknown[]} Inputs
 * @template Result
 * @param {(...inputs: Inputs) => Result} compute
 * @returns {(...inputs: Inputs) => Result}
 */
export function memo(compute) {
  /** @type {{inputs: Inputs, result: Result} | undefined} */
  let last;
  return (...inputs) => {
    if (!last?.inputs.every((input, i) => input === inputs[i])) {
      last = { inputs, result: compute(...inputs) };
    }
    return last.result;
  };
}

/**
 * The map's value for a key, which `make` gives the first time.
 * @template Key, Value
 * @param {{get(key: Key): Value | undefined, set(key: Key, value: Value): unknown}} map
 * @param {Key} key
 * @param {() => Value} make
 */
export function remembered(map, key, make) {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

/**
 * Keeps no entry for nothing.
 * @template Key
 * @param {Map<Key, number>} sums
 * @param {Key} key
 * @param {number} amount
 */
export function addTo(sums, key, amount) {
  if (amount) sums.set(key, (sums.get(key) ?? 0) + amount);
}
