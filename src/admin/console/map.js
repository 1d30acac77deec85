// The map: primaries, this site and targets, in the direction that records flow. It is laid out by
// map.css alone, so it turns upright on a narrow screen and reads in order to a screen reader.

import { h } from "./dom.js";
import { ofLink } from "./findings.js";
import { count, plural, roughly, size, some, span } from "./format.js";
import { badge, toneOf } from "./widgets.js";

/** @import { Fanout, Forward, Instance, InstanceList, Link, Site, Survey } from "./types.js" */
/** @import { Tone } from "./widgets.js" */

/** @param {Survey} survey */
export function siteMap({ site, health, links, forwards }) {
  if (!site) return null;
  return h(
    "div",
    { class: "map" },
    side("primaries", "Primaries", links?.fanouts.map(fanout), "No fan-out copies another site"),
    h(
      "section",
      { class: "here" },
      h("h3", {}, "This site"),
      h(
        "div",
        { class: "site" },
        h("div", { class: "title" }, h("strong", {}, site.name), h("small", {}, site.cluster_id)),
        h(
          "div",
          { class: "instances" },
          site.instances.map((it) => instance(it, site, health)),
        ),
      ),
    ),
    side("targets", "Targets", forwards?.forwards.map(forward), "No forward publishes elsewhere"),
  );
}

/** @param {string} kind @param {string} title @param {Node[] | undefined} peers @param {string} none */
function side(kind, title, peers, none) {
  const vacant = h("p", { class: "vacant" }, peers ? none : "Asking…");
  const shown = h("div", { class: "peers" }, peers?.length ? peers : vacant);
  return h("section", { class: kind }, h("h3", {}, title), shown);
}

/** @param {Instance} it @param {Site} site @param {InstanceList} [health] */
function instance(it, site, health) {
  const own = health?.instances.find(({ id }) => id === it.id);
  const state =
    (it.state !== "serving" && it.state) ||
    (health?.silent.includes(it.id) && "silent") ||
    (own?.reasons.length && "not ready") ||
    (it.draining ? "draining" : "serving");
  const roles = [it.id === site.controller && "controller", it.id === health?.here && "this one"];
  const where = [`rack ${it.rack}`, Object.values(it.listeners)[0]];
  return h(
    "div",
    { class: `node instance ${toneOf(state)}`, title: `Release ${it.release}` },
    h(
      "div",
      { class: "title" },
      h("strong", {}, `Instance ${it.id}`),
      h("small", {}, site.instances.length > 1 && roles.filter(Boolean).join(" · ")),
      badge(state),
    ),
    h("small", {}, where.join(" · ")),
    h(
      "small",
      {},
      `owns ${count(it.owned)} of ${plural(it.held, "replica")}`,
      own && ` · ${size(own.bytes)}`,
    ),
  );
}

/** @param {Fanout} it */
function fanout(it) {
  const edges = h(
    "div",
    { class: "edges" },
    it.links.map((each) => link(each, it.state)),
  );
  return h("div", { class: "peer" }, remote(it.name, some(it.url), it.state), edges);
}

/** @param {Link} it @param {string} contact The state of its fan-out. */
function link(it, contact) {
  const state = it.state === "following" && contact !== "live" ? contact : it.state;
  const troubles = [...ofLink(it, contact === "live")].map(({ tone }) => tone);
  const tone = troubles.includes("bad") ? "bad" : toneOf(state) === "good" && troubles[0];
  const { records, seconds, age_seconds } = it.lag;
  // Without a primary, nothing says how many offsets it has gained.
  const offsets = state === "following" && `lag ${roughly(records)}`;
  const time = (!offsets || seconds >= 5) && `${span(seconds)} behind`;
  const lag = age_seconds === null ? "lag unknown" : [offsets, time].filter(Boolean).join(" · ");
  return edge(
    it,
    state,
    tone || toneOf(state),
    ["promoted", "standby"].includes(state) ? "no lag" : lag,
  );
}

/** @param {Forward} it */
function forward(it) {
  const line = edge(it, it.state, toneOf(it.state), `lag ${roughly(it.total.lag)}`);
  return h(
    "div",
    { class: "peer" },
    h("div", { class: "edges" }, line),
    remote(some(it.target), it.cluster ?? "not reached yet"),
  );
}

/** @param {string} name @param {string} detail @param {string} [state] */
function remote(name, detail, state) {
  return h(
    "div",
    { class: `node ${state ? toneOf(state) : "idle"}` },
    h("strong", {}, name),
    h("small", {}, detail),
    state && badge(state),
  );
}

/** @param {Link | Forward} it @param {string} state @param {Tone} tone @param {string} lag */
function edge(it, state, tone, lag) {
  const flowing = it.bytes_per_second >= 1 && toneOf(state) === "good";
  return h(
    "div",
    { class: `edge ${tone}${flowing ? " flowing" : ""}` },
    h("div", { class: "title" }, h("strong", {}, it.name), badge(state, tone)),
    h("div", { class: "wire" }),
    h("div", { class: "figures" }, `${size(it.bytes_per_second)}/s · ${lag}`),
    h("small", {}, plural(Object.keys(it.topics).length, "topic")),
  );
}
