// Where each router would send a key, step by step.

import { h, patch } from "./dom.js";
import { NONE, words } from "./format.js";
import { badge, empty, heading, named, row, searchBox, table } from "./widgets.js";

/** @import { Explanation } from "./types.js" */
/** @import { View } from "./view.js" */
/** @import { Column } from "./widgets.js" */

/** @param {View} view */
export function routesPage(view) {
  let key = view.query.get("key") ?? "";
  const box = searchBox("Client id, user, role, address or host", key);
  const body = h("div", { class: "stack", role: "status" });
  const again = view.poll(async () => {
    const asked = key;
    if (asked === "." || asked === "..") {
      return patch(body, empty("A browser cannot put that key in a path. Use `sluicegate route`."));
    }
    /** @type {Explanation[]} */
    const routers = await view.get(`api/v1/route/${encodeURIComponent(asked)}`);
    const none = empty("This instance has no router, so it serves every connection itself.");
    patch(
      body,
      routers.length > 0
        ? routers.map((it) => router(it, asked))
        : h("section", { class: "card" }, none),
    );
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    key = box.value;
    view.remember({ key });
    again();
  };
  return h(
    "div",
    { class: "stack" },
    heading(
      "Routes",
      h("span", { class: "muted" }, "Where this instance would send a connection's key"),
    ),
    h("form", { class: "tools", onsubmit }, box, h("button", { class: "primary" }, "Explain")),
    body,
  );
}

/** @param {Explanation} it @param {string} asked */
function router(it, asked) {
  const outcome = {
    local: "is served here",
    homed: `has its home at instance ${it.target}`,
    redirected: `is redirected to ${it.target}`,
    refused: "is refused",
  }[it.outcome];
  const subject = asked ? h("strong", {}, named(asked)) : `An empty ${words(it.key_type)}`;
  const steps = it.steps.map(({ step, rule, result }) =>
    h(
      "li",
      {},
      h("span", {}, step, " ", rule && h("code", {}, rule)),
      h("strong", {}, named(result || NONE)),
    ),
  );
  /** @type {Column[]} */
  const columns = [["Target"], ["Filter"], ["State"], ["Last error", "minor"]];
  const pool = it.pool.map(({ target, filter, state, error }) =>
    row(columns, [target, filter ? h("code", {}, filter) : NONE, badge(state), error ?? NONE]),
  );
  return h(
    "section",
    { class: "card" },
    h("h2", {}, `Router ${it.router} `, h("small", {}, `by ${words(it.key_type)}`)),
    h(
      "p",
      { class: "outcome" },
      badge(it.outcome),
      " ",
      subject,
      ` ${outcome}`,
      it.reason && `: ${it.reason}`,
      ".",
    ),
    h("ol", { class: "steps" }, steps),
    pool.length > 0 && table(columns, pool),
  );
}
