// The record browser: which records to show, and paging through them.

import { ApiError } from "./api.js";
import { h, patch } from "./dom.js";
import { moment, plural } from "./format.js";
import { COLUMNS, recordRows } from "./record.js";
import { empty, field, note, table } from "./widgets.js";

/** @import { Query } from "./api.js" */
/** @import { Entry } from "./record.js" */
/** @import { Partition, RecordPage } from "./types.js" */
/** @import { View } from "./view.js" */

const PAGE = 50;
/** The newest records of a whole topic take a request for each partition. */
const MAX_MERGED = 16;

export class RecordBrowser {
  #view;
  #path;
  #partition = h("select", { name: "partition" });
  #start = choice("start", {
    newest: "Newest",
    oldest: "Oldest",
    from: "An offset",
    time: "A time",
  });
  #offset = h("input", {
    name: "offset",
    inputmode: "numeric",
    pattern: "\\d{1,19}",
    required: true,
  });
  #time = h("input", { name: "time", type: "datetime-local", step: 1, required: true });
  #format = choice("format", { auto: "Auto", text: "Text", json: "JSON", hex: "Hex" });
  #list = h("div", { class: "records" }, empty("Asking…"));
  #pager = h("div", { class: "pager" });
  /** One of `from`, `before` and `time`, or none for the newest. @type {Query} */
  #place = {};
  /** @type {Partition[]} */
  #partitions = [];
  /** @type {RecordPage[]} */
  #pages = [];
  /** @type {Entry[]} */
  #entries = [];
  /** @type {string[]} */
  #failures = [];
  /** An answer counts only if it is to the latest request. */
  #requests = 0;
  #isLoading = false;

  /** @param {View} view @param {string} topic */
  constructor(view, topic) {
    this.#view = view;
    this.#path = `api/v1/topics/${topic}/records`;
    const asked = ["from", "before", "time"].find((it) => view.query.has(it));
    if (asked) this.#place = { [asked]: view.query.get(asked) };
    if (asked === "from" || asked === "time") this.#start.value = asked;
    this.#offset.value = view.query.get("from") ?? "";
    if (asked === "time") this.#time.value = moment(Number(this.#place.time)).slice(0, 19);
    const form = h(
      "form",
      { class: "tools" },
      field("Partition", this.#partition),
      field("Start at", this.#start),
      field("Offset", this.#offset),
      field("Time", this.#time),
      h("button", { class: "primary" }, "Show"),
      h("span", { class: "gap" }),
      field("Show as", this.#format),
    );
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#go(this.#chosenPlace());
    };
    this.#partition.onchange = this.#start.onchange = (event) => {
      if (event.target === this.#partition && this.#partition.value === "all")
        this.#start.value = "newest";
      this.#fitForm();
      if (form.checkValidity()) this.#go(this.#chosenPlace());
    };
    this.#format.onchange = () => this.#draw();
    this.element = h("section", { class: "card" }, form, this.#list, this.#pager);
    this.#fitForm();
  }

  /** Takes in the topic's ends. The newest records keep up, unless someone is reading. @param {Partition[]} partitions */
  follow(partitions) {
    const isFirst = this.#partitions.length === 0;
    const hasMoved = this.#pages.some((it) => partitions[it.partition]?.end !== it.end);
    if (partitions.length !== this.#partitions.length) this.#offer(partitions);
    this.#partitions = partitions;
    const isRead =
      this.#entries.some((it) => it.isOpen) || this.#list.querySelector(":focus-visible");
    const follows = this.#isNewest && !isRead && !this.#isLoading;
    if (isFirst || (follows && (hasMoved || this.#failures.length > 0))) this.#load();
  }

  get #isNewest() {
    return Object.keys(this.#place).length === 0;
  }

  /** @param {Partition[]} partitions */
  #offer(partitions) {
    const chosen = this.#partition.value || this.#view.query.get("partition");
    const values = partitions.map((it) => String(it.partition));
    if (values.length > 1 && values.length <= MAX_MERGED) values.unshift("all");
    patch(
      this.#partition,
      values.map((value) => h("option", { value }, value === "all" ? "All" : value)),
    );
    this.#partition.value =
      values.find((it) => it === chosen) ?? (this.#isNewest ? values[0] : "0");
  }

  /** Only the newest records of all partitions can be asked for. */
  #fitForm() {
    if (this.#start.value !== "newest" && this.#partition.value === "all")
      this.#partition.value = "0";
    this.#offset.disabled = this.#start.value !== "from";
    this.#time.disabled = this.#start.value !== "time";
  }

  /** @returns {Query} */
  #chosenPlace() {
    const start = this.#start.value;
    if (start === "time") return { time: new Date(this.#time.value).getTime() };
    return start === "newest" ? {} : { from: start === "oldest" ? 0 : this.#offset.value };
  }

  /** @param {Query} place */
  #go(place) {
    this.#place = place;
    this.#view.remember({ partition: this.#partition.value, ...place });
    this.#load();
  }

  async #load() {
    const request = ++this.#requests;
    const { value } = this.#partition;
    const wanted = value === "all" ? this.#partitions.map((it) => it.partition) : [value];
    this.#isLoading = true;
    const answers = await Promise.all(
      wanted.map((partition) => this.#ask({ partition, limit: PAGE, ...this.#place })),
    );
    if (request !== this.#requests) return;
    this.#isLoading = false;
    this.#failures = [...new Set(answers.filter((it) => typeof it === "string"))];
    this.#pages = answers.filter((it) => typeof it !== "string");
    const entries = this.#pages.flatMap(({ partition, records }) =>
      records.map((it) => ({ ...it, partition })),
    );
    if (value === "all") entries.sort((a, b) => Number(a.timestamp) - Number(b.timestamp));
    // The order is that in which paging goes on, from where it was begun.
    this.#entries = this.#start.value === "newest" ? entries.reverse().slice(0, PAGE) : entries;
    this.#draw();
  }

  /** @param {Query} query @returns {Promise<RecordPage | string>} The page, or why there is none. */
  async #ask(query) {
    try {
      return await this.#view.get(this.#path, query);
    } catch (error) {
      if (error instanceof ApiError) return error.message;
      throw error;
    }
  }

  /** @param {Entry} entry */
  async #reread(entry) {
    const page = await this.#ask({
      partition: entry.partition,
      from: entry.offset,
      limit: 1,
      field_bytes: 1 << 20,
    });
    const again = typeof page !== "string" && page.records.find((it) => it.offset === entry.offset);
    if (again) Object.assign(entry, again, { isReread: true });
    else this.#failures = [typeof page === "string" ? page : "That record has since been deleted."];
    this.#draw();
  }

  #draw() {
    const rows = this.#entries.flatMap((entry) => {
      const toggle = () => {
        entry.isOpen = !entry.isOpen;
        // An update that is under way would close it again.
        [this.#requests, this.#isLoading] = [this.#requests + 1, false];
        this.#draw();
      };
      return recordRows(entry, this.#format.value, { toggle, reread: () => this.#reread(entry) });
    });
    const unreadable = this.#pages.flatMap(({ partition, unreadable }) =>
      unreadable.map((it) => `Partition ${partition}, from offset ${it.offset}: ${it.reason}`),
    );
    patch(
      this.#list,
      h(
        "div",
        { role: "alert" },
        [...this.#failures, ...unreadable].map((it) => note("bad", it)),
      ),
      rows.length > 0
        ? table(COLUMNS, rows)
        : this.#pages.length > 0 && empty("There are no records here."),
    );
    patch(this.#pager, this.#paging());
  }

  #paging() {
    const [page, shown] = [this.#pages.at(0), plural(this.#entries.length, "record")];
    if (!page) return null;
    if (this.#partition.value === "all") {
      return h(
        "span",
        { class: "muted" },
        `The newest ${shown}. Choose a partition to page through it.`,
      );
    }
    /** A disabled button would drop the focus. @param {string} label @param {boolean} may @param {Query} place */
    const turn = (label, may, place) =>
      h("button", { "aria-disabled": String(!may), onclick: () => may && this.#go(place) }, label);
    const { from, to, start, end } = page;
    return [
      h(
        "span",
        { class: "muted" },
        `${shown}. The partition starts at ${start} and ends at ${end}.`,
      ),
      turn("Older", from > start, { before: from }),
      turn("Newer", to < end, { from: to }),
    ];
  }
}

/** @param {string} name @param {Record<string, string>} options Labels, by their values. */
function choice(name, options) {
  return h(
    "select",
    { name },
    Object.entries(options).map(([value, label]) => h("option", { value }, label)),
  );
}
