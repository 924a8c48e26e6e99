// What canvases draw with. Meanings differ along orange to blue or in lightness, which all common
// kinds of colour blindness keep, and never as red against green.

/** @import { ProfileFunction } from "./profile.js" */

/**
 * @typedef {[red: number, green: number, blue: number]} Colour
 * @typedef {typeof LIGHT} Palette
 */

/**
 * @param {number} hex
 * @returns {Colour}
 */
function rgb(hex) {
  return [hex >> 16, (hex >> 8) & 0xff, hex & 0xff];
}

/** @param {...number} stops */
function ramp(...stops) {
  return stops.map(rgb);
}

/** How far inlined and unnamed frames go from the colour of their kind. */
export const TINT = 0.55;

export const LIGHT = {
  name: "light",
  panel: rgb(0xffffff),
  empty: rgb(0xf5f4f1),
  text: rgb(0x1f2328),
  faint: rgb(0x656a72),
  accent: rgb(0x0b62c4),
  frames: {
    root: ramp(0xdedcd6),
    thread: ramp(0xe8e6e1),
    cut: ramp(0x5b5560),
    user: ramp(0xf28e62, 0xf7a660, 0xf9c06c),
    kernel: ramp(0x7db5ec, 0x9ccbf2),
    jit: ramp(0x48b79e, 0x6cc9b0),
  },
  inlined: rgb(0xfffbe8),
  unnamed: rgb(0xcfc8c0),
  waiting: { user: rgb(0xd3cdf3), kernel: rgb(0xb3b4ee) },
  match: rgb(0xdd8be8),
  change: ramp(0x4a97e0, 0xa8cdf0, 0xe9e7e3, 0xf8bd94, 0xee7a3e),
  heat: ramp(0xfff2d6, 0xfdd08a, 0xf9a052, 0xe5652e, 0xa8301e),
  matchHeat: ramp(0xf3e3f6, 0xd595e0, 0xa242b3, 0x5e1a70),
  waits: { sleeping: rgb(0xdfdbf5), "I/O": rgb(0x8f86d6), preempted: rgb(0xb9b5ae) },
};

/** @type {Palette} */
export const DARK = {
  name: "dark",
  panel: rgb(0x191c22),
  empty: rgb(0x20242b),
  text: rgb(0xf3f4f6),
  faint: rgb(0x9aa1ac),
  accent: rgb(0x72b4ff),
  frames: {
    root: ramp(0x3b414c),
    thread: ramp(0x31363f),
    cut: ramp(0x6b6472),
    user: ramp(0xdf7f5a, 0xe3935a, 0xe0a860),
    kernel: ramp(0x62a0dc, 0x7db2e0),
    jit: ramp(0x3fae96, 0x5bbba3),
  },
  inlined: rgb(0xe9dfc4),
  unnamed: rgb(0x9a928c),
  waiting: { user: rgb(0xaaa3dc), kernel: rgb(0x8f92dc) },
  match: rgb(0xd583e3),
  change: ramp(0x2a7fdd, 0x2f5a8c, 0x3a3e46, 0x96532b, 0xe0641f),
  heat: ramp(0x33262b, 0x64302b, 0xa84a2c, 0xe88a3e, 0xffdc94),
  matchHeat: ramp(0x3a2a44, 0x7e3a92, 0xc46ad6, 0xf6cdfc),
  waits: { sleeping: rgb(0x39385a), "I/O": rgb(0x8f88d0), preempted: rgb(0x676c75) },
};

/**
 * @param {Colour} colour
 * @param {number} [opacity]
 */
export function css([red, green, blue], opacity = 1) {
  return `rgba(${Math.round(red)},${Math.round(green)},${Math.round(blue)},${opacity})`;
}

/**
 * @param {Colour} from
 * @param {Colour} to
 * @param {number} amount from 0 to 1
 * @returns {Colour}
 */
export function mix(from, to, amount) {
  const channel = (/** @type {number} */ i) => from[i] + (to[i] - from[i]) * amount;
  return [channel(0), channel(1), channel(2)];
}

/**
 * @param {Colour[]} stops
 * @param {number} amount from 0 to 1
 */
export function along(stops, amount) {
  const place = Math.max(0, Math.min(amount, 1)) * (stops.length - 1);
  return mix(stops[Math.floor(place)], stops[Math.ceil(place)], place % 1);
}

/** @param {Colour[]} stops */
export function gradient(stops) {
  return `linear-gradient(to right, ${stops.map((stop) => css(stop)).join(",")})`;
}

/**
 * Text that can be read on a fill.
 * @param {Colour} fill
 */
export function inkOn([red, green, blue]) {
  return (0.3 * red + 0.59 * green + 0.11 * blue > 130 ? LIGHT : DARK).text;
}

/**
 * A number from 0 to 1 that depends only on the text's start, which is cheap for long names.
 * @param {string} text
 */
function spread(text) {
  let hash = text.length;
  for (let i = 0; i < Math.min(text.length, 40); i++) {
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  }
  return (hash >>> 8) / 2 ** 24;
}

/**
 * The hue tells the kind of code; the shade only keeps neighbours apart.
 * @param {Palette} palette
 * @param {ProfileFunction} fn
 * @param {boolean} inlined
 */
export function functionColour(palette, { kind, name, lacksSymbol }, inlined) {
  const colour = along(palette.frames[kind], spread(name));
  if (lacksSymbol) return mix(colour, palette.unnamed, TINT);
  return inlined ? mix(colour, palette.inlined, TINT) : colour;
}
