// Each group's lag over time, as this tab has seen it, and its graphs. The site keeps no history.

import { h, svg } from "./dom.js";
import { clock, count, roughly } from "./format.js";

/** @import { Group } from "./types.js" */
/** @typedef {{at: number, lag: number}} Sample */

const KEPT_MS = 15 * 60_000;
const SHORTEST_MS = 30_000;
/** No line is drawn across a longer time without a sample. */
const GAP_MS = 25_000;

/** @type {Map<string, Sample[]>} */
const seen = new Map();

/** A lag that leaves partitions out would look like a recovery. @param {Group[]} groups */
export function noteLag(groups) {
  const at = Date.now();
  for (const { id, lag } of groups.filter((it) => it.lag !== null && it.unmeasured === 0)) {
    if (!seen.has(id)) seen.set(id, []);
    seen.get(id)?.push({ at, lag: Number(lag) });
  }
  for (const [id, samples] of seen) {
    while (samples.length > 0 && samples[0].at < at - KEPT_MS) samples.shift();
    if (samples.length === 0) seen.delete(id);
  }
}

/** @param {string} id */
export function sparkline(id) {
  return h("span", { class: "spark" }, plot(seen.get(id) ?? []).picture);
}

/** @param {string} id */
export function lagChart(id) {
  const samples = seen.get(id) ?? [];
  const { picture, top, from, to } = plot(samples);
  const [first, last] = [samples.at(0)?.lag, samples.at(-1)?.lag].map(count);
  /** @param {string} axis @param {string[]} labels */
  const ticks = (axis, labels) =>
    h(
      "div",
      { class: axis },
      labels.map((it) => h("span", {}, it)),
    );
  return h(
    "div",
    { class: "chart", role: "img", "aria-label": `Lag went from ${first} to ${last}` },
    ticks("y", [top, top / 2, 0].map(roughly)),
    picture,
    ticks("x", [from, (from + to) / 2, to].map(clock)),
  );
}

/** @param {Sample[]} samples */
function plot(samples) {
  const to = samples.at(-1)?.at ?? Date.now();
  const from = Math.min(samples.at(0)?.at ?? to, to - SHORTEST_MS);
  const most = Math.max(10, ...samples.map((it) => it.lag));
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = Math.ceil(most / unit) * unit;
  /** @type {[x: string, y: string][][]} */
  const runs = [];
  samples.forEach(({ at, lag }, place) => {
    if (place === 0 || at - samples[place - 1].at > GAP_MS) runs.push([]);
    runs
      .at(-1)
      ?.push([
        ((100 * (at - from)) / (to - from)).toFixed(2),
        (100 - (100 * lag) / top).toFixed(2),
      ]);
  });
  // A line of no length still has its round ends, so a lone sample shows.
  const line = runs.map((run) => `M${run[0]}L${run.join(" ")}`);
  const area = runs.map((run, place) => `${line[place]}V100H${run[0][0]}Z`);
  const picture = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
    svg("path", { class: "area", d: area.join("") }),
    svg("path", { class: "line", d: line.join("") }),
  );
  return { picture, top, from, to };
}
