// A record's row in the browser, and what opens under it.

import { preview, whole } from "./bytes.js";
import { h } from "./dom.js";
import { count, moment, plural, size } from "./format.js";
import { badge, row, table, wideRow } from "./widgets.js";

/** @import { Field, ShownRecord } from "./types.js" */
/** @import { Column } from "./widgets.js" */
/** @typedef {ShownRecord & {partition: number, isOpen?: boolean, isReread?: boolean}} Entry */

/** @type {Column[]} */
export const COLUMNS = [
  ["Offset", "offset"],
  ["Partition", "number minor partition"],
  ["Time", "minor time"],
  ["Key", "key"],
  ["Value", "value"],
];

/**
 * @param {Entry} record @param {string} format
 * @param {{toggle: () => void, reread: () => void}} actions
 */
export function recordRows(record, format, { toggle, reread }) {
  const { offset, partition, timestamp, key, value, headers, transaction, isOpen = false } = record;
  const unsettled = transaction !== null &&
    transaction !== "committed" && [badge(transaction), " "];
  const summary = row(COLUMNS, [
    h(
      "button",
      { class: "toggle", "aria-expanded": String(isOpen), onclick: toggle },
      String(offset),
    ),
    partition,
    moment(timestamp),
    preview(key, format),
    [unsettled, preview(value, format)],
  ]);
  summary.onclick = (event) => {
    if (!(event.target instanceof HTMLButtonElement) && getSelection()?.isCollapsed) toggle();
  };
  if (!isOpen) return [summary];

  const fields = [key, value, ...headers.flatMap((it) => [it.key, it.value])];
  const isCut = record.headers_left_out > 0 || fields.some((it) => it?.cut);
  const facts = [
    `Partition ${partition}`,
    `offset ${offset}`,
    `${moment(timestamp)} (${timestamp})`,
  ];
  const detail = h(
    "div",
    { class: "record" },
    h("p", { class: "muted" }, facts.join(" · "), transaction && ` · transaction ${transaction}`),
    part("Key", key, format),
    part("Value", value, format),
    headers.length > 0 && [h("h3", {}, "Headers"), headerTable(record, format)],
    record.headers_left_out > 0 &&
      h("small", {}, `${plural(record.headers_left_out, "header")} left out.`),
    isCut && !record.isReread && h("button", { onclick: reread }, "Load up to 1 MiB of each part"),
  );
  return [summary, wideRow(COLUMNS, detail)];
}

/** @param {string} title @param {Field | null} field @param {string} format */
function part(title, field, format) {
  const extent =
    field && (field.cut ? `the start of ${count(field.size)} bytes` : size(field.size));
  return h("div", {}, h("h3", {}, title, " ", h("small", {}, extent)), whole(field, format));
}

/** @param {ShownRecord} record @param {string} format */
function headerTable({ headers }, format) {
  /** @type {Column[]} */
  const columns = [["Name"], ["Value"]];
  const rows = headers.map(({ key, value }) =>
    row(columns, [preview(key, "text"), whole(value, format === "json" ? "auto" : format)]),
  );
  return table(columns, rows);
}
