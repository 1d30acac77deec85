// One topic: its figures, and its records, partitions, groups or configs.

import { h, patch } from "./dom.js";
import { count, NONE, size, span } from "./format.js";
import { groupTable, omissions } from "./groups.js";
import { RecordBrowser } from "./records.js";
import { allMirrors, measures, topicState } from "./topics.js";
import { badge, crumb, empty, heading, named, note, Portion, silence, tiles } from "./widgets.js";

/** @import { GroupList, Mirror, Partition, TopicDetail } from "./types.js" */
/** @import { View } from "./view.js" */
/** @import { Column } from "./widgets.js" */

const TABS = ["Records", "Partitions", "Groups", "Configs"];

/** @param {View} view */
export function topicPage(view) {
  const name = view.path.slice("/topics/".length);
  const tab = TABS.find((it) => it.toLowerCase() === view.query.get("tab")) ?? TABS[0];
  const [state, figures, body] = [
    h("span"),
    h("div", { class: "stack" }),
    h("section", { class: "card" }),
  ];
  const browser = tab === "Records" ? new RecordBrowser(view, name) : undefined;
  const portion = new Portion(draw);
  /** @type {TopicDetail | undefined} */
  let topic;
  /** @type {Mirror | undefined} */
  let mirror;
  /** @type {GroupList | undefined} */
  let groups;

  function draw() {
    if (!topic) return;
    const { summary } = topic;
    const { owners } = summary;
    const [offsets, bytes] = measures(summary);
    patch(state, topicState(summary, mirror));
    patch(
      figures,
      tiles([
        ["Partitions", count(summary.partitions)],
        ["Replicas", summary.replicas],
        [
          "Owned by",
          owners.length > 0 ? `instance${owners.length > 1 ? "s" : ""} ${owners.join(", ")}` : NONE,
        ],
        ["Offsets", offsets],
        ["Size", bytes],
      ]),
      custody(topic, mirror),
      silence(topic.silent),
    );
    if (tab === "Partitions") patch(body, partitionTable(topic.partitions, portion));
    if (tab === "Configs") patch(body, configTable(topic, portion));
    if (groups) {
      const none = empty("No group has committed on this topic.");
      patch(
        body,
        groups.total > 0 ? groupTable(groups.groups, portion, false) : none,
        omissions(groups),
      );
    }
  }

  const askForMirror = view.poll(async () => {
    mirror = topic?.summary.link ? (await allMirrors(view)).get(name) : undefined;
  }, draw);
  view.poll(async () => {
    const isFirst = !topic;
    topic = await view.get(`api/v1/topics/${name}`);
    if (isFirst) askForMirror();
    if (topic) browser?.follow(topic.partitions);
    if (tab === "Groups") groups = await view.get("api/v1/groups", { topic: name });
  }, draw);
  const tabs = TABS.map((it) =>
    h(
      "a",
      { href: `#${view.path}?tab=${it.toLowerCase()}`, "aria-current": it === tab && "page" },
      it,
    ),
  );
  return h(
    "div",
    { class: "stack" },
    crumb("#/topics", "Topics"),
    heading(named(name), state),
    figures,
    h("nav", { class: "tabs", "aria-label": "Parts of the topic" }, tabs),
    browser?.element ?? body,
  );
}

/** @param {TopicDetail} topic @param {Mirror} [mirror] */
function custody({ summary, written_on }, mirror) {
  if (summary.kind === "sealed")
    return note("info", `Read-only: the site ${written_on} has taken it over.`);
  if (summary.kind !== "mirror") return null;
  const lag = mirror?.lag.age_seconds === null ? undefined : mirror?.lag;
  const behind =
    lag &&
    ` Its lag was ${count(lag.records)} when last learnt, and it had everything ${span(lag.seconds)} ago.`;
  const gaps = (mirror?.gaps ?? []).slice(-5).map(({ partition, offsets, lost }) => {
    return `Partition ${partition} has missed ${lost} from offset ${offsets.start} up to ${offsets.end}.`;
  });
  return [
    note(
      "info",
      `A read-only mirror from the site ${written_on}, kept by the link ${summary.link}.`,
      behind,
    ),
    ...[mirror?.reason, ...(mirror?.warnings ?? []), ...gaps].map((it) => !!it && note("warn", it)),
  ];
}

/** @param {Partition[]} partitions @param {Portion} portion */
function partitionTable(partitions, portion) {
  /** @type {Column[]} */
  const columns = [
    ["Partition"],
    ["Owner"],
    ["Replicas"],
    ["Epoch", "number minor"],
    ["Start", "number minor"],
    ["End", "number"],
    ["Size", "number minor"],
  ];
  /** @param {Partition["replicas"][0]} replica */
  const replica = ({ instance, in_sync, offline, bytes }) => {
    const shown =
      (offline && badge(`${instance} offline`, "bad")) ||
      (in_sync ? badge(`${instance}`, "good") : badge(`${instance} out of sync`, "warn"));
    return h("span", { title: size(bytes) }, shown);
  };
  return portion.table(columns, partitions, (it) => [
    it.partition,
    it.owner ?? badge("none", "bad"),
    h("span", { class: "badges" }, it.replicas.map(replica), it.moving && badge("moving", "info")),
    it.epoch,
    String(it.start ?? NONE),
    String(it.end ?? NONE),
    size(it.replicas.find(({ instance }) => instance === it.owner)?.bytes),
  ]);
}

/** @param {TopicDetail} topic @param {Portion} portion */
function configTable({ config, id }, portion) {
  const settings = Object.entries(config);
  const rest = `${settings.length > 0 ? "Every other" : "Every"} config has its default. The topic's id is ${id}.`;
  return [
    settings.length > 0 && portion.table([["Config"], ["Value"]], settings, (it) => it.map(named)),
    empty(rest),
  ];
}
