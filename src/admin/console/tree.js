// Topic names read as levels. Each level has the totals of everything under it.

/** @import { Topic } from "./types.js" */

export class Level {
  /** @type {Map<string, Level>} */
  children = new Map();
  /** The topic of this very name. @type {Topic | undefined} */
  topic;
  topics = 0;
  troubled = 0;
  partitions = 0;
  bytes = 0;
  offsets = 0;
  unmeasured = 0;

  /** @param {string} path With its last dot, so that the root's is empty. */
  constructor(path) {
    this.path = path;
  }

  /** @param {Topic[]} topics @param {(topic: Topic) => boolean} isTroubled */
  static of(topics, isTroubled) {
    const root = new Level("");
    for (const topic of topics) {
      const troubled = isTroubled(topic);
      let level = root.#count(topic, troubled);
      for (const name of topic.name.split(".")) {
        const child = level.children.get(name) ?? new Level(`${level.path}${name}.`);
        level.children.set(name, child);
        level = child.#count(topic, troubled);
      }
      level.topic = topic;
    }
    return root;
  }

  /** @param {Topic} topic @param {boolean} troubled */
  #count(topic, troubled) {
    this.topics += 1;
    this.troubled += Number(troubled);
    this.partitions += topic.partitions;
    this.bytes += Number(topic.bytes);
    this.offsets += Number(topic.offsets);
    this.unmeasured += topic.unmeasured;
    return this;
  }

  /** The first level from here down that offers a choice, or is a topic. @returns {Level} */
  get fork() {
    return this.topic || this.children.size !== 1 ? this : [...this.children.values()][0].fork;
  }
}
