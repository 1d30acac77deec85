// The topic tree. All topics are held here, so filtering needs no request, but few rows are drawn.

import { h, patch } from "./dom.js";
import { CONCERNS } from "./findings.js";
import { count, NONE, plural, size, some } from "./format.js";
import { Level } from "./tree.js";
import {
  badge,
  empty,
  heading,
  Portion,
  row,
  searchBox,
  silence,
  table,
  toneOf,
  topicLink,
} from "./widgets.js";

/** @import { Links, Mirror, Topic, TopicList } from "./types.js" */
/** @import { View } from "./view.js" */
/** @import { Column } from "./widgets.js" */

/** A site with no more topics than this begins with every level open. */
const FEW = 40;

/** @type {Column[]} */
const COLUMNS = [
  ["Topic"],
  ["State"],
  ["Partitions", "number minor"],
  ["Replicas", "number minor"],
  ["Owned by", "number minor"],
  ["Offsets", "number minor"],
  ["Size", "number"],
];

/** The levels that were opened or closed. It outlasts a visit to a topic. @type {Map<string, boolean>} */
const opened = new Map();

/** @param {View} view */
export function topicsPage(view) {
  const box = searchBox("Filter topics", view.query.get("contains"));
  const troubled = h("input", { type: "checkbox", checked: view.query.has("troubled") });
  const [total, body] = [
    h("span", { class: "muted" }),
    h("div", { class: "stack" }, empty("Asking…")),
  ];
  /** @type {Map<string, Portion>} */
  const portions = new Map();
  const matches = new Portion(draw);
  /** @type {{topics: Topic[], silent: number[], root: Level} | undefined} */
  let site;
  /** @type {Map<string, Mirror>} */
  let mirrors = new Map();

  /** @param {Topic} topic */
  const isTroubled = (topic) =>
    topic.offline > 0 ||
    CONCERNS.some(([concern]) => topic.concerns?.[concern]) ||
    ["bad", "warn"].includes(toneOf(mirrors.get(topic.name)?.state ?? ""));

  /** @param {Topic} topic @param {string} label @param {number} depth */
  const cells = (topic, label, depth) => [
    indented(depth, h("span", { class: "leaf" }), topicLink(topic.name, label)),
    topicState(topic, mirrors.get(topic.name)),
    count(topic.partitions),
    topic.replicas,
    some(topic.owners, topic.owners.length, 5) || NONE,
    ...measures(topic),
  ];

  /** @param {Level} parent @param {number} depth @param {boolean} opensAll @returns {HTMLElement[]} */
  function rowsUnder(parent, depth, opensAll) {
    const portion = portions.get(parent.path) ?? new Portion(draw);
    portions.set(parent.path, portion);
    const rows = [...parent.children.values()]
      .slice(0, portion.shown)
      .flatMap(({ fork: level }) => {
        const label = level.path.slice(parent.path.length, -1);
        const own = level.topic
          ? [row(COLUMNS, cells(level.topic, label || level.topic.name, depth))]
          : [];
        if (level.children.size === 0) return own;
        const isOpen = opened.get(level.path) ?? opensAll;
        const onclick = () => {
          opened.set(level.path, !isOpen);
          draw();
        };
        const toggle = h(
          "button",
          { class: "toggle name", "aria-expanded": String(isOpen), onclick },
          `${label}.`,
        );
        const branch = row(COLUMNS, [
          indented(depth, toggle, h("small", { class: "minor" }, plural(level.topics, "topic"))),
          level.troubled > 0 && badge(`${count(level.troubled)} troubled`, "warn"),
          count(level.partitions),
          "",
          "",
          ...measures(level),
        ]);
        const itself = level.topic
          ? [row(COLUMNS, cells(level.topic, level.topic.name, depth + 1))]
          : [];
        return isOpen ? [branch, ...itself, ...rowsUnder(level, depth + 1, opensAll)] : [branch];
      });
    return [...rows, ...portion.more(COLUMNS, parent.children.size)];
  }

  function draw() {
    if (!site) return;
    const { topics, root } = site;
    const text = box.value.trim().toLowerCase();
    let [shown, share] = [/** @type {Node} */ (empty("No topic matches.")), ""];
    if (text || troubled.checked) {
      const found = topics.filter(
        (it) => it.name.toLowerCase().includes(text) && (!troubled.checked || isTroubled(it)),
      );
      share = `${count(found.length)} of `;
      if (found.length > 0) shown = matches.table(COLUMNS, found, (it) => cells(it, it.name, 0));
    } else {
      shown = table(COLUMNS, rowsUnder(root, 0, topics.length <= FEW));
    }
    patch(
      total,
      `${share}${plural(topics.length, "topic")} · ${plural(root.partitions, "partition")} · ${size(root.bytes)}`,
    );
    patch(body, h("section", { class: "card tree" }, shown), silence(site.silent));
  }

  view.poll(async () => {
    const { topics, silent } = await allTopics(view);
    site = { topics, silent, root: Level.of(topics, isTroubled) };
  }, draw);
  view.poll(async () => {
    mirrors = await allMirrors(view);
    if (site && mirrors.size > 0) site.root = Level.of(site.topics, isTroubled);
  }, draw);
  box.oninput = troubled.oninput = () => {
    view.remember({ contains: box.value, troubled: troubled.checked ? 1 : null });
    matches.shown = Portion.STEP;
    draw();
  };
  const tools = h(
    "div",
    { class: "tools" },
    box,
    h("label", { class: "check" }, troubled, "Only troubled"),
  );
  return h("div", { class: "stack" }, heading("Topics", total), tools, body);
}

/** The site's own topics go last. @param {View} view */
async function allTopics(view) {
  /** @type {TopicList[]} */
  const pages = [];
  do {
    pages.push(await view.get("api/v1/topics", { limit: 20_000, after: pages.at(-1)?.next }));
  } while (pages.at(-1)?.next);
  const topics = pages.flatMap((it) => it.topics);
  topics.sort((a, b) => Number(a.kind === "internal") - Number(b.kind === "internal"));
  return { topics, silent: [...new Set(pages.flatMap((it) => it.silent))] };
}

/** @param {View} view */
export async function allMirrors(view) {
  /** @type {Links} */
  const { fanouts } = await view.get("api/v1/links");
  return new Map(fanouts.flatMap((it) => it.links).flatMap((it) => Object.entries(it.topics)));
}

/** @param {number} depth @param {Node[]} content */
function indented(depth, ...content) {
  const steps = Array.from({ length: Math.min(depth, 12) }, () => h("span", { class: "indent" }));
  return h("div", { class: "level" }, steps, content);
}

/** Its offsets and its size. @param {Topic | Level} topic */
export function measures({ offsets, bytes, unmeasured, partitions }) {
  const atLeast = unmeasured > 0 ? "≥ " : "";
  return [count(offsets), size(bytes)].map((it) =>
    unmeasured === partitions ? NONE : atLeast + it,
  );
}

/** @param {Topic} topic @param {Mirror} [mirror] */
export function topicState({ kind, offline, concerns }, mirror) {
  return h(
    "span",
    { class: "badges" },
    kind !== "writable" && (kind !== "mirror" || mirror?.state !== "mirroring") && badge(kind),
    mirror && badge(mirror.state),
    offline > 0 && badge(`${offline} offline`, "bad"),
    CONCERNS.map(
      ([it, tone, label]) => !!concerns?.[it] && badge(`${concerns[it]} ${label}`, tone),
    ),
    !!concerns?.moving && badge(`${concerns.moving} moving`, "info"),
  );
}
