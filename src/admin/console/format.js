// Numbers, sizes and times as people read them.

/** @import { Long } from "./types.js" */

export const NONE = "–";

const grouped = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {Long | null | undefined} number */
export function count(number) {
  return number === null || number === undefined ? NONE : grouped.format(number);
}

/** @param {Long} number */
export function roughly(number) {
  return number < 10_000 ? count(number) : brief.format(number);
}

/** @param {Long} number @param {string} noun */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {Long | null | undefined} bytes */
export function size(bytes) {
  if (bytes === null || bytes === undefined) return NONE;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let [amount, unit] = [Number(bytes), 0];
  for (; amount >= 1024 && unit < units.length - 1; unit++) amount /= 1024;
  return `${amount.toFixed(unit > 0 && amount < 100 ? 1 : 0)} ${units[unit]}`;
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

/** In the browser's zone. A producer may have chosen any number. @param {Long | null} ms */
export function moment(ms) {
  if (ms === null || ms < 0) return NONE;
  const local = new Date(Number(ms) - new Date(Number(ms)).getTimezoneOffset() * 60_000);
  return Number.isNaN(local.getTime())
    ? `${ms} ms`
    : local.toISOString().replace("T", " ").slice(0, -1);
}

/** @param {number} ms */
export function clock(ms) {
  return moment(ms).slice(11, 19);
}

/** A name from the API, such as `preparing_rebalance`. @param {string} name */
export function words(name) {
  return name.replaceAll("_", " ");
}

/** The first few, and how many more there are. @param {(string | number)[]} items */
export function some(items, total = items.length, most = 3) {
  const named = items.slice(0, most).join(", ");
  return total > most ? `${named} and ${count(total - most)} more` : named;
}

/** @template T @param {T[]} items @param {(item: T) => Long} amount */
export function sum(items, amount) {
  return items.reduce((total, item) => total + Number(amount(item)), 0);
}
