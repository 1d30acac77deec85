// The parts that pages share, and the addresses of pages.

import { withQuery } from "./api.js";
import { h, svg } from "./dom.js";
import { count, NONE, words } from "./format.js";

/** @import { Content } from "./dom.js" */
/** @typedef {"good" | "warn" | "bad" | "idle" | "info"} Tone */

/** Any other state is idle. @type {[Tone, string[]][]} */
const TONES = [
  [
    "good",
    ["serving", "live", "following", "mirroring", "stable", "healthy", "ready", "committed"],
  ],
  ["warn", ["joining", "leaving", "draining", "connecting", "reconnecting", "retrying", "paused"]],
  ["warn", ["stalled", "promoting", "rewinding", "pending", "not ready", "silent"]],
  ["bad", ["stopped", "lost", "gone", "conflict", "diverged", "down", "refused", "aborted"]],
  ["bad", ["unsubscribed"]],
  ["info", ["preparing_rebalance", "completing_rebalance", "assigning", "reconciling"]],
  ["info", ["local", "homed", "redirected"]],
];

/** @param {string} state */
export function toneOf(state) {
  return TONES.find(([, states]) => states.includes(state))?.[0] ?? "idle";
}

/** A state is always a word too, never only a colour. @param {string} state @param {Tone} [tone] */
export function badge(state, tone = toneOf(state)) {
  return h("span", { class: `badge ${tone}` }, words(state));
}

/** What a client has named. It cannot turn the text around it. @param {string} text */
export function named(text) {
  return h("bdi", { class: "name" }, text);
}

/** @param {string} name */
export function topicLink(name, label = name) {
  return h("a", { href: `#/topics/${name}`, class: "name" }, label);
}

/** @param {string} id */
export function groupLink(id) {
  return h("a", { href: withQuery("#/group", { id }) }, named(id));
}

/** @param {Content} title @param {Content[]} beside */
export function heading(title, ...beside) {
  return h("div", { class: "heading" }, h("h1", {}, title), ...beside);
}

/** @param {string} href @param {string} label */
export function crumb(href, label) {
  return h("a", { class: "crumb", href }, `← ${label}`);
}

/** @param {string} title @param {Content[]} content */
export function card(title, ...content) {
  return h("section", { class: "card" }, h("h2", {}, title), ...content);
}

/** @param {string} text */
export function empty(text) {
  return h("p", { class: "empty" }, text);
}

/** @param {Tone} tone @param {Content[]} content */
export function note(tone, ...content) {
  return h("p", { class: `note ${tone}` }, ...content);
}

/** @param {number[]} silent */
export function silence(silent) {
  const who = `${silent.length > 1 ? "Instances" : "Instance"} ${silent.join(", ")}`;
  return silent.length > 0 && note("warn", `${who} did not answer, so some figures are missing.`);
}

/** @param {[label: string, value: Content][]} figures */
export function tiles(figures) {
  const each = figures.map(([label, value]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value)),
  );
  return h("dl", { class: "tiles" }, each);
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/** @param {string} label @param {string | null} value */
export function searchBox(label, value) {
  const text = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h("input", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    value: value ?? "",
    ...text,
  });
}

/** How many partitions are local to their members. @param {{local: number, assigned: number}} it */
export function localShare({ local, assigned }) {
  if (assigned === 0) return NONE;
  const percent = Math.floor((100 * local) / assigned);
  const whole = svg("rect", { width: "100%", height: 6, class: "track" });
  const bar = svg(
    "svg",
    { "aria-hidden": "true" },
    whole,
    svg("rect", { width: `${percent}%`, height: 6 }),
  );
  return h("span", { class: "share", title: `${local} of ${assigned}` }, bar, `${percent}%`);
}

/** A title, and its classes: `number` aligns right, `minor` is left off a narrow screen. */
/** @typedef {[title: string, classes?: string]} Column */

/** @param {Column[]} columns @param {Content[]} cells */
export function row(columns, cells) {
  return h(
    "tr",
    {},
    cells.map((cell, place) => h("td", { class: columns[place][1] }, cell)),
  );
}

/** A row of one cell. @param {Column[]} columns @param {Content[]} content */
export function wideRow(columns, ...content) {
  return h("tr", { class: "wide" }, h("td", { colspan: columns.length }, ...content));
}

/** @param {Column[]} columns @param {HTMLElement[]} rows */
export function table(columns, rows) {
  const titles = columns.map(([title, classes]) =>
    h("th", { scope: "col", class: classes }, title),
  );
  const whole = h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows));
  return h("div", { class: "scroll" }, whole);
}

/** Draws the start of a long list, and more of it on request. */
export class Portion {
  static STEP = 100;
  shown = Portion.STEP;

  /** @param {() => void} draw */
  constructor(draw) {
    this.draw = draw;
  }

  /** @template T @param {Column[]} columns @param {T[]} items @param {(item: T) => Content[]} cells */
  table(columns, items, cells) {
    const rows = items.slice(0, this.shown).map((it) => row(columns, cells(it)));
    return table(columns, [...rows, ...this.more(columns, items.length)]);
  }

  /** @param {Column[]} columns @param {number} total */
  more(columns, total) {
    const onclick = () => {
      this.shown *= 2;
      this.draw();
    };
    const label = `Show more (${count(total - this.shown)} left)`;
    return total > this.shown
      ? [wideRow(columns, h("button", { type: "button", onclick }, label))]
      : [];
  }
}
