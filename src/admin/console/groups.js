// The list of groups.

import { h, patch } from "./dom.js";
import { count, plural } from "./format.js";
import { noteLag, sparkline } from "./lag.js";
import {
  badge,
  empty,
  groupLink,
  heading,
  localShare,
  note,
  Portion,
  searchBox,
  silence,
} from "./widgets.js";

/** @import { Group, GroupList } from "./types.js" */
/** @import { View } from "./view.js" */
/** @import { Column } from "./widgets.js" */

/** @param {View} view */
export function groupsPage(view) {
  const box = searchBox("Filter groups", view.query.get("contains"));
  const byLag = h("input", { type: "checkbox", checked: view.query.has("by_lag") });
  const [total, body] = [
    h("span", { class: "muted" }),
    h("div", { class: "stack" }, empty("Asking…")),
  ];
  const portion = new Portion(draw);
  /** @type {GroupList | undefined} */
  let list;

  function draw() {
    if (!list) return;
    // Rows that follow the lag would move under the pointer, so that order is a choice.
    const groups = byLag.checked
      ? list.groups
      : list.groups.toSorted((a, b) => (a.id < b.id ? -1 : 1));
    const none = box.value ? "No group matches." : "No group has joined or committed yet.";
    patch(total, plural(list.total, "group"));
    patch(
      body,
      h(
        "section",
        { class: "card" },
        groups.length > 0 ? groupTable(groups, portion) : empty(none),
      ),
      omissions(list),
    );
  }

  const again = view.poll(async () => {
    list = await view.get("api/v1/groups", { contains: box.value });
    noteLag(list?.groups ?? []);
  }, draw);
  box.oninput = byLag.oninput = () => {
    view.remember({ contains: box.value, by_lag: byLag.checked ? 1 : null });
    again();
  };
  const tools = h(
    "div",
    { class: "tools" },
    box,
    h("label", { class: "check" }, byLag, "Most lag first"),
  );
  return h("div", { class: "stack" }, heading("Groups", total), tools, body);
}

/** @param {GroupList} list */
export function omissions({ groups, total, silent, missing_shards }) {
  const shards = `${plural(missing_shards, "partition")} of the offsets topic`;
  return [
    silence(silent),
    missing_shards > 0 &&
      note("warn", `No coordinator has told of ${shards}, so groups may be missing.`),
    total > groups.length &&
      note("idle", `These are the ${count(groups.length)} with the most lag.`),
  ];
}

/** @param {Group} group */
export function groupState(group) {
  return badge(group.unsubscribed ? "unsubscribed" : group.state);
}

/** @param {Group} group */
export function groupLag({ lag, unmeasured }) {
  if (unmeasured === 0) return count(lag);
  return lag === null ? "unknown" : `≥ ${count(lag)}`;
}

/** @param {Group[]} groups @param {Portion} portion @param {boolean} [hasTrend] */
export function groupTable(groups, portion, hasTrend = true) {
  /** @type {Column[]} */
  const columns = [
    ["Group"],
    ["State"],
    ["Protocol", "minor"],
    ["Members", "number minor"],
    ["Local share", "number minor"],
    ["Lag", "number"],
    ["Trend", hasTrend ? "number minor" : "absent"],
  ];
  return portion.table(columns, groups, (it) => [
    groupLink(it.id),
    groupState(it),
    it.protocol,
    count(it.members),
    localShare(it),
    groupLag(it),
    hasTrend && sparkline(it.id),
  ]);
}
