// Works out what is wrong with the site, worst first.

import { count, plural, some, span, sum } from "./format.js";
import { toneOf } from "./widgets.js";

/** @import { Concerns, Fanout, Forward, GroupList, InstanceList, Link, Site, Survey } from "./types.js" */
/** @typedef {{tone: "bad" | "warn", what: string, why?: string | null, href?: string}} Finding */

/** A link is often a moment behind. */
const LATE_SECONDS = 30;
/** How near retention may come to a forward's unsent records before that is worth a warning. */
const CLOSE_SECONDS = 3600;

/** @type {[keyof Concerns, "bad" | "warn", string, string][]} */
export const CONCERNS = [
  ["ownerless", "bad", "ownerless", "without an owner"],
  ["below_min_in_sync", "bad", "too few in sync", "with too few in-sync replicas to take records"],
  ["under_replicated", "warn", "under-replicated", "under-replicated"],
];

/** @param {Survey} survey @returns {Finding[]} */
export function findings({ site, health, links, forwards, groups }) {
  const silent = new Set([health, links, forwards, groups].flatMap((it) => it?.silent ?? []));
  const all = [
    ...(site ? ofSite(site) : []),
    ...[...silent].map((id) =>
      bad(`Instance ${id} does not answer`, "Its figures are missing here"),
    ),
    ...(health ? ofHealth(health) : []),
    ...(links?.fanouts ?? []).flatMap((it) => [...ofFanout(it)]),
    ...(forwards?.forwards ?? []).flatMap((it) => [...ofForward(it)]),
    ...(groups ? ofGroups(groups) : []),
  ];
  return all.sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}

/**
 * @param {"bad" | "warn"} tone
 * @returns {(what: string, why?: string | null, href?: string) => Finding}
 */
function finding(tone) {
  return (what, why, href) => ({ tone, what, why, href });
}

const [bad, warn] = [finding("bad"), finding("warn")];
const TROUBLED_TOPICS = "#/topics?troubled=1";

/** @param {Site} site */
function* ofSite(site) {
  if (site.etcd === "out_of_touch") {
    yield bad("This instance is out of touch with etcd", "What it shows is what it last knew");
  }
  for (const { id, state, rack, held, draining, to_drain, file_differs, lacks } of site.instances) {
    if (state === "stopped") {
      yield bad(`Instance ${id} is stopped`, `Rack ${rack}, with ${plural(held, "replica")}`);
    } else if (state !== "serving") {
      yield warn(`Instance ${id} is ${state}`);
    }
    if (draining)
      yield warn(`Instance ${id} is draining`, `${plural(to_drain, "partition")} to go`);
    if (file_differs) yield warn(`The file of instance ${id} differs from the site's rules`);
    for (const { kind, name, missing } of lacks) {
      yield bad(`Instance ${id} cannot run ${kind} ${name}`, `Its file lacks ${missing}`);
    }
  }
  for (const id of site.ignoring_acls) {
    yield warn(`Instance ${id} ignores ACLs`, "It lacks security.authorize");
  }
  for (const [concern, tone, , phrase] of CONCERNS) {
    const topics = site.topics.filter((it) => it[concern] > 0);
    if (topics.length === 0) continue;
    const what = `${plural(
      sum(topics, (it) => it[concern]),
      "partition",
    )} ${phrase}`;
    yield finding(tone)(what, some(topics.map((it) => it.name)), TROUBLED_TOPICS);
  }
  // A topic that wants more replicas than there are instances is as it should be: a site of one has many.
  const short = site.topics.filter(
    (it) => it.short > 0 && (it.wanted_replicas ?? 0) <= site.instances.length,
  );
  if (short.length > 0) {
    const what = `${plural(
      sum(short, (it) => it.short),
      "partition",
    )} with fewer replicas than wanted`;
    yield warn(what, some(short.map((it) => it.name)));
  }
}

/** @param {InstanceList} health */
function* ofHealth(health) {
  for (const { id, reasons, offline, offline_partitions } of health.instances) {
    if (offline > 0) {
      const what = `${plural(offline, "partition")} offline on instance ${id}`;
      const cure = "The files are damaged; see the log, and `sluicegate log repair`.";
      yield bad(what, `${some(offline_partitions, offline)}. ${cure}`, TROUBLED_TOPICS);
    }
    if (reasons.length > 0)
      yield bad(`Instance ${id} is not ready`, reasons.join("; "), "#/readiness");
  }
}

/** @param {Fanout} fanout */
function* ofFanout({ name, state, last_error, unreachable, links }) {
  if (state === "standby") return;
  // Once every link is promoted, nothing more is wanted of the primary.
  if (state !== "live" && links.some((it) => it.state !== "promoted")) {
    yield (state === "lost" ? bad : warn)(`Fan-out ${name} is ${state}`, last_error);
  }
  if (state === "live" && unreachable.length > 0) {
    yield bad(`Fan-out ${name} cannot reach what its primary advertises`, some(unreachable));
  }
  for (const link of links) yield* ofLink(link, state === "live");
}

/** @param {Link} link @param {boolean} isLive Otherwise every mirror is stalled, for one reason. */
export function* ofLink({ name, state, last_error, lag, topics }, isLive) {
  if (state === "paused") yield warn(`Link ${name} is paused`);
  if (last_error && isLive) yield warn(`Link ${name} is hindered`, last_error);
  if (state === "following" && isLive && lag.seconds > LATE_SECONDS) {
    yield warn(`Link ${name} is ${span(lag.seconds)} behind`, plural(lag.records, "offset"));
  }
  const mirrors = Object.entries(topics);
  for (const trouble of ["diverged", "conflict", "gone", ...(isLive ? ["stalled"] : [])]) {
    const struck = mirrors.filter(([, it]) => it.state === trouble);
    if (struck.length === 0) continue;
    const what = `Link ${name}: ${plural(struck.length, "topic")} ${trouble.replace("conflict", "in conflict")}`;
    const why = `${some(struck.map(([topic]) => topic))}: ${struck[0][1].reason}`;
    yield (toneOf(trouble) === "bad" ? bad : warn)(what, why, TROUBLED_TOPICS);
  }
}

/** @param {Forward} forward */
function* ofForward({ name, state, paused, last_error, held_up, total }) {
  if (state !== "live") {
    const held = held_up.find((it) => it.stopped) ?? held_up.at(0);
    const where =
      held && `${held.topic}-${held.partition} at offset ${held.offset}: ${held.reason}`;
    const why = paused ?? (held?.stopped ? where : (last_error ?? where));
    yield (held?.stopped ? bad : warn)(`Forward ${name} is ${state}`, why);
  }
  if (total.seconds_left !== null && total.seconds_left < CLOSE_SECONDS && state !== "live") {
    const why = `Retention takes them in about ${span(total.seconds_left)}`;
    yield bad(`Forward ${name} is about to lose unsent records`, why);
  }
  if (total.lost > 0)
    yield warn(`Forward ${name} has lost ${count(total.lost)} offsets to retention`);
}

/** @param {GroupList} list */
function* ofGroups({ groups, missing_shards }) {
  const fenced = groups.filter((it) => it.unsubscribed).map((it) => it.id);
  if (fenced.length > 0) yield bad("A full queue keeps groups out", some(fenced), "#/groups");
  if (missing_shards > 0) {
    const why = `${plural(missing_shards, "partition")} of the offsets topic not loaded`;
    yield warn("Some groups have no coordinator", why, "#/groups");
  }
}
