// Whether a publisher can expect its records to be taken, and why not.

import { h, patch } from "./dom.js";
import { NONE } from "./format.js";
import { badge, card, heading, named, row, searchBox, table } from "./widgets.js";

/** @import { InstanceList, Readiness, Site } from "./types.js" */
/** @import { View } from "./view.js" */
/** @import { Column } from "./widgets.js" */

/** @param {View} view */
export function readinessPage(view) {
  let topic = view.query.get("topic") ?? "";
  const box = searchBox("Topic, or none for the instance alone", topic);
  Object.assign(box, {
    pattern: "[\\w.\\-]{1,249}",
    title: "Letters, digits, dots, dashes and underscores",
  });
  const [answer, instances] = [h("div", { role: "status" }), h("div")];

  const again = view.poll(async () => {
    const asked = topic;
    /** @type {Readiness} */
    const { ready, reasons = [] } = await view.get("ready", { topic: asked });
    const subject = asked ? ["for ", named(asked)] : "for publishers";
    patch(
      answer,
      h(
        "section",
        { class: `card verdict ${ready ? "good" : "bad"}` },
        h("h2", {}, h("span", {}, `This instance is ${ready ? "ready" : "not ready"} `, subject)),
        !ready &&
          h(
            "ul",
            { class: "reasons" },
            reasons.map((it) => h("li", {}, it)),
          ),
      ),
    );
  });
  view.poll(async () => {
    const [site, health] = await Promise.all([
      view.get("api/v1/site"),
      view.get("api/v1/instances"),
    ]);
    patch(instances, card("Every instance", instanceTable(site, health)));
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    topic = box.value;
    view.remember({ topic });
    again();
  };
  return h(
    "div",
    { class: "stack" },
    heading(
      "Readiness",
      h("span", { class: "muted" }, "Whether a publisher can expect its records to be taken"),
    ),
    h("form", { class: "tools", onsubmit }, box, h("button", { class: "primary" }, "Check")),
    answer,
    instances,
  );
}

/** @param {Site} site @param {InstanceList} health */
function instanceTable(site, health) {
  /** @type {Column[]} */
  const columns = [["Instance"], ["Rack", "minor"], ["Release", "minor"], ["State"], ["Reasons"]];
  const rows = site.instances.map(({ id, rack, release, state }) => {
    const reasons = health.instances.find((it) => it.id === id)?.reasons;
    const told = reasons ? (reasons.length > 0 ? "not ready" : "ready") : "silent";
    return row(columns, [
      id === health.here ? `${id} (this one)` : id,
      rack,
      release,
      badge(state === "serving" ? told : state),
      reasons?.join("; ") || NONE,
    ]);
  });
  return table(columns, rows);
}
