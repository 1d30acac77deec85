// One group: its lag over time, its members and their homes, and its partitions.

import { h, patch } from "./dom.js";
import { count, moment, NONE, plural, words } from "./format.js";
import { groupLag, groupState } from "./groups.js";
import { lagChart, noteLag } from "./lag.js";
import {
  badge,
  card,
  crumb,
  empty,
  heading,
  localShare,
  named,
  note,
  Portion,
  silence,
  tiles,
  topicLink,
} from "./widgets.js";

/** @import { GroupDetail } from "./types.js" */
/** @import { View } from "./view.js" */
/** @import { Column } from "./widgets.js" */

/** @param {View} view */
export function groupPage(view) {
  const id = view.query.get("id") ?? "";
  const [state, body] = [h("span"), h("div", { class: "stack" })];
  const [members, partitions] = [new Portion(draw), new Portion(draw)];
  /** @type {GroupDetail | undefined} */
  let group;

  function draw() {
    if (!group) return;
    const { summary, assignor, partitions_left_out: leftOut } = group;
    const fenced =
      "Its queue has overflowed. Members stay out until `sluicegate group seek` sets its position.";
    const history = h(
      "p",
      { class: "muted caption" },
      "As this tab has seen it, for up to 15 minutes.",
    );
    patch(state, groupState(summary));
    patch(
      body,
      h(
        "div",
        { class: "stack" },
        summary.unsubscribed && note("bad", fenced),
        silence(group.silent),
      ),
      tiles([
        ["Lag", groupLag(summary)],
        ["Members", count(summary.members)],
        ["Local share", localShare(summary)],
        ["Protocol", summary.protocol],
        ["Assignor", named(assignor ?? NONE)],
        ["Coordinator", `instance ${summary.coordinator}`],
      ]),
      card(
        "Lag over time",
        summary.lag === null ? empty("It has no lag to show.") : [lagChart(id), history],
      ),
      card("Members", memberTable(group, members)),
      card("Partitions", partitionTable(group, partitions)),
      leftOut > 0 && note("idle", `${plural(leftOut, "partition")} with less lag left out.`),
    );
  }

  view.poll(async () => {
    group = await view.get("api/v1/group", { id });
    noteLag(group ? [group.summary] : []);
  }, draw);
  return h("div", { class: "stack" }, crumb("#/groups", "Groups"), heading(named(id), state), body);
}

/** @param {GroupDetail} group @param {Portion} portion */
function memberTable({ members }, portion) {
  if (members.length === 0) return empty("It has no members now.");
  /** @type {Column[]} */
  const columns = [
    ["Client id"],
    ["Host", "minor"],
    ["Home"],
    ["Partitions", "number minor"],
    ["Local share", "number"],
  ];
  return portion.table(columns, members, (it) => [
    [named(it.client_id), h("small", { class: "minor" }, named(it.instance_id ?? it.id))],
    it.client_host.replace(/^\//, ""),
    it.home === null ? "none" : [it.home, h("small", {}, `by ${words(it.home_reason ?? "")}`)],
    count(it.assigned),
    localShare(it),
  ]);
}

/** @param {GroupDetail} group @param {Portion} portion */
function partitionTable({ members, partitions }, portion) {
  if (partitions.length === 0) return empty("It has been given none, and has committed on none.");
  /** @type {Column[]} */
  const columns = [
    ["Topic"],
    ["Partition", "number"],
    ["Owner", "number minor"],
    ["Member", "minor"],
    ["Last commit", "minor time"],
    ["Committed", "number minor"],
    ["End", "number minor"],
    ["Lag", "number"],
  ];
  return portion.table(columns, partitions, (it) => [
    topicLink(it.topic),
    it.partition,
    it.owner ?? badge("none", "bad"),
    it.member === null
      ? NONE
      : [
          it.local ? badge("local", "good") : badge("remote"),
          " ",
          named(members[it.member].client_id),
        ],
    moment(it.committed_at).slice(0, 19),
    String(it.committed ?? NONE),
    String(it.end ?? NONE),
    count(it.lag),
  ]);
}
