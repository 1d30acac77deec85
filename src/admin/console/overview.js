// The first page: what is wrong, the map, and the groups that are furthest behind.

import { h, patch } from "./dom.js";
import { findings } from "./findings.js";
import { clock, plural, size, sum } from "./format.js";
import { groupTable } from "./groups.js";
import { noteLag } from "./lag.js";
import { siteMap } from "./map.js";
import { card, heading, Portion } from "./widgets.js";

/** @import { Survey } from "./types.js" */
/** @import { View } from "./view.js" */

/** More would push the map off the screen. */
const FIRST_FINDINGS = 8;

/** Each is asked for apart, so that one which waits for a silent instance holds up no other. */
const SOURCES = Object.entries({
  site: "site",
  health: "instances",
  links: "links",
  forwards: "forwards",
  groups: "groups?limit=5",
});

/** @param {View} view */
export function overviewPage(view) {
  /** @type {Survey} */
  const survey = {};
  const [totals, verdict, rest] = [
    h("span", { class: "muted" }),
    h("div"),
    h("div", { class: "stack" }),
  ];
  let showsAll = false;
  let heardAt = 0;

  function draw() {
    const { site, health, groups } = survey;
    const figures = [
      site && plural(site.instances.length, "instance"),
      groups && plural(groups.total, "group"),
      health && `${size(sum(health.instances, (it) => it.bytes))} stored`,
      heardAt > 0 && `as of ${clock(heardAt)}`,
    ];
    patch(totals, figures.filter(Boolean).join(" · "));
    patch(verdict, judgement());
    const behind = groups?.groups.filter((it) => it.lag !== null) ?? [];
    patch(
      rest,
      site && h("section", { class: "card", "aria-label": "Map" }, siteMap(survey)),
      behind.length > 0 && card("Groups with the most lag", groupTable(behind, new Portion(draw))),
    );
  }

  function judgement() {
    const all = findings(survey);
    const isComplete = SOURCES.every(([name]) => name in survey);
    const [tone, title] =
      (all.length > 0 && [all[0].tone, `${plural(all.length, "thing")} to look at`]) ||
      (view.isStale && ["warn", "How the site stands is not known"]) ||
      (isComplete ? ["good", "All is well"] : ["idle", "Asking…"]);
    const items = (showsAll ? all : all.slice(0, FIRST_FINDINGS)).map(({ tone, what, why, href }) =>
      h(
        "li",
        { class: tone },
        h("span", { class: "rank" }, tone === "bad" ? "Fault" : "Warning"),
        href ? h("a", { href }, what) : h("span", {}, what),
        h("bdi", { class: "muted" }, why),
      ),
    );
    const onclick = () => {
      showsAll = !showsAll;
      draw();
    };
    return h(
      "section",
      { class: `card verdict ${tone}` },
      h("h2", { role: "status" }, title),
      items.length > 0 && h("ul", { class: "findings" }, items),
      all.length > FIRST_FINDINGS && h("button", { onclick }, showsAll ? "Show fewer" : "Show all"),
    );
  }

  for (const [name, path] of SOURCES) {
    view.poll(async () => {
      Object.assign(survey, { [name]: await view.get(`api/v1/${path}`) });
      heardAt = Date.now();
      if (name === "groups") noteLag(survey.groups?.groups ?? []);
    }, draw);
  }
  draw();
  return h("div", { class: "stack" }, heading("Overview", totals), verdict, rest);
}
