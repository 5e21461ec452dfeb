// Numbers and times, in words.

const wholeFormat = new Intl.NumberFormat("en");
const smallFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

/** @param {number} number */
export const whole = (number) => wholeFormat.format(Math.round(number));

/** @param {number} number */
export const rounded = (number) => (number < 10 ? smallFormat.format(number) : whole(number));

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} size */
export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return `${rounded(size / 1024 ** power)} ${units[power]}`;
}

/**
 * @param {Time} time
 * @param {Time} now
 */
export function ago(time, now) {
  const seconds = Math.max(0, Math.floor((now - time) / 1e6));
  if (seconds < 120) return `${seconds} s ago`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ago`;
  return `${whole(Math.floor(seconds / 3600))} h ago`;
}
