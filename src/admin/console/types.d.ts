// What the console reads of the JSON API. It is for the type checker, and is not served.

/** A 64-bit integer. It is a bigint where a number would not be exact. */
export type Long = number | bigint;

export interface Concerns {
  short: number;
  under_replicated: number;
  below_min_in_sync: number;
  ownerless: number;
  moving: number;
}

export interface Site {
  name: string;
  cluster_id: string;
  controller: number | null;
  etcd: "unused" | "in_touch" | "out_of_touch";
  instances: Instance[];
  ignoring_acls: number[];
  topics: (Concerns & { name: string; wanted_replicas: number | null })[];
}

export interface Instance {
  id: number;
  rack: string;
  listeners: Record<string, string>;
  release: string;
  state: "joining" | "serving" | "leaving" | "stopped";
  draining: boolean;
  file_differs: boolean;
  lacks: { kind: string; name: string; missing: string }[];
  owned: number;
  held: number;
  to_drain: number;
}

export interface InstanceList {
  here: number;
  instances: {
    id: number;
    reasons: string[];
    bytes: Long;
    offline: number;
    offline_partitions: string[];
  }[];
  silent: number[];
}

export interface Links {
  fanouts: Fanout[];
  set_aside: string[];
  silent: number[];
}

export interface Fanout {
  name: string;
  url: string[];
  state: string;
  last_error: string | null;
  unreachable: string[];
  links: Link[];
}

export interface Link {
  name: string;
  state: string;
  last_error: string | null;
  bytes_per_second: number;
  lag: LinkLag;
  topics: Record<string, Mirror>;
}

export interface LinkLag {
  records: Long;
  seconds: number;
  age_seconds: number | null;
}

export interface Mirror {
  state: string;
  reason: string | null;
  warnings: string[];
  lag: LinkLag;
  gaps: { partition: number; offsets: { start: Long; end: Long }; lost: string }[];
}

export interface Forwards {
  forwards: Forward[];
  silent: number[];
}

export interface Forward {
  name: string;
  target: string[];
  state: string;
  paused: string | null;
  cluster: string | null;
  last_error: string | null;
  bytes_per_second: number;
  total: { lag: Long; seconds_left: number | null; lost: Long };
  topics: Record<string, unknown>;
  held_up: { topic: string; partition: number; offset: Long; stopped: boolean; reason: string }[];
}

export interface TopicList {
  topics: Topic[];
  next: string | null;
  silent: number[];
}

export interface Topic {
  name: string;
  kind: "writable" | "internal" | "mirror" | "sealed";
  link: string | null;
  partitions: number;
  replicas: number;
  owners: number[];
  bytes: Long;
  offsets: Long;
  unmeasured: number;
  offline: number;
  concerns: Concerns | null;
}

export interface TopicDetail {
  summary: Topic;
  id: string;
  written_on: string | null;
  config: Record<string, string>;
  partitions: Partition[];
  silent: number[];
}

export interface Partition {
  partition: number;
  owner: number | null;
  epoch: number;
  replicas: { instance: number; in_sync: boolean; bytes: Long | null; offline: boolean }[];
  moving: boolean;
  start: Long | null;
  end: Long | null;
}

export interface RecordPage {
  partition: number;
  start: Long;
  end: Long;
  from: Long;
  to: Long;
  records: ShownRecord[];
  unreadable: { offset: Long; reason: string }[];
}

export interface ShownRecord {
  offset: Long;
  timestamp: Long;
  key: Field | null;
  value: Field | null;
  headers: { key: Field; value: Field | null }[];
  headers_left_out: number;
  transaction: "committed" | "aborted" | "pending" | null;
}

export interface Field {
  encoding: "utf8" | "base64";
  data: string;
  size: number;
  cut: boolean;
}

export interface GroupList {
  groups: Group[];
  total: number;
  missing_shards: number;
  silent: number[];
}

export interface Group {
  id: string;
  protocol: string;
  state: string;
  coordinator: number;
  members: number;
  assigned: number;
  local: number;
  lag: Long | null;
  unmeasured: number;
  unsubscribed: boolean;
}

export interface GroupDetail {
  summary: Group;
  assignor: string | null;
  members: {
    id: string;
    instance_id: string | null;
    client_id: string;
    client_host: string;
    home: string | null;
    home_reason: string | null;
    assigned: number;
    local: number;
  }[];
  partitions: {
    topic: string;
    partition: number;
    owner: number | null;
    member: number | null;
    local: boolean | null;
    committed: Long | null;
    committed_at: Long | null;
    end: Long | null;
    lag: Long | null;
  }[];
  partitions_left_out: number;
  silent: number[];
}

export interface Readiness {
  ready: boolean;
  reasons?: string[];
}

export interface Explanation {
  router: string;
  key_type: string;
  key: string;
  steps: { step: string; rule: string | null; result: string }[];
  outcome: "local" | "homed" | "redirected" | "refused";
  target: string | null;
  reason: string | null;
  pool: { target: string; filter: string | null; state: string; error: string | null }[];
}

/** What the overview has heard so far. */
export interface Survey {
  site?: Site;
  health?: InstanceList;
  links?: Links;
  forwards?: Forwards;
  groups?: GroupList;
}
