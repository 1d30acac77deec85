// Drives KafkaJS by the contract in compat-tests/README.md.

import { EventEmitter, on, once } from "node:events";
import { readFileSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";
import kafkajs from "kafkajs";

/**
 * @typedef {object} Login
 * @property {string} ca
 * @property {"SCRAM-SHA-256" | "SCRAM-SHA-512"} mechanism
 * @property {string} user
 * @property {string} password
 */

/**
 * @typedef {object} Options
 * @property {string} bootstrap
 * @property {string} client_id
 * @property {Login | null} login
 * @property {string} topic
 * @property {"none" | "gzip"} codec
 * @property {string} group
 * @property {number} session_timeout_ms
 * @property {number} interval_ms
 * @property {string} output
 * @property {number} partitions
 */

const CODECS = { none: kafkajs.CompressionTypes.None, gzip: kafkajs.CompressionTypes.GZIP };

/** @param {object} event */
function emit(event) {
  process.stdout.write(`${JSON.stringify(event)}\n`);
}

/**
 * @param {Login} login
 * @returns {Pick<import("kafkajs").KafkaConfig, "ssl" | "sasl">}
 */
function security({ ca, mechanism, user, password }) {
  const account = { username: user, password };
  return {
    ssl: { ca: readFileSync(ca) },
    sasl:
      mechanism === "SCRAM-SHA-256"
        ? { mechanism: "scram-sha-256", ...account }
        : { mechanism: "scram-sha-512", ...account },
  };
}

/** @param {Options} options */
function connect(options) {
  return new kafkajs.Kafka({
    brokers: options.bootstrap.split(","),
    clientId: options.client_id,
    ...(options.login && security(options.login)),
    logLevel: kafkajs.logLevel.WARN,
    // The default logger writes to standard output, which carries the events.
    logCreator: () => (entry) => process.stderr.write(`${JSON.stringify(entry.log)}\n`),
    retry: { initialRetryTime: 100, maxRetryTime: 500, retries: 200 },
  });
}

/**
 * @param {Options} options
 * @param {string} [transactionalId]
 */
async function connectProducer(options, transactionalId) {
  const producer = connect(options).producer({
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
    idempotent: true,
    transactionalId,
  });
  await producer.connect();
  return producer;
}

/** @param {Options} options */
async function produce(options) {
  const producer = await connectProducer(options);
  for await (const line of createInterface({ input: process.stdin })) {
    /** @type {import("kafkajs").Message[]} */
    const messages = JSON.parse(line);
    await producer.send({ topic: options.topic, compression: CODECS[options.codec], messages });
    emit({ event: "acked", count: messages.length });
  }
  await producer.disconnect();
}

/** @param {import("kafkajs").EachMessagePayload} payload */
async function report({ topic, partition, message }) {
  const headers = Object.entries(message.headers ?? {});
  emit({
    event: "record",
    topic,
    partition,
    offset: Number(message.offset),
    key: String(message.key),
    value: String(message.value),
    headers: Object.fromEntries(headers.map(([name, value]) => [name, String(value)])),
  });
}

/**
 * KafkaJS tells of an assignment but not of its end, so the next one stands for that.
 * @param {import("kafkajs").Consumer} consumer
 * @param {string} topic
 */
function reportChanges(consumer, topic) {
  /** @type {number[]} */
  let held = [];
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    const at_us = Date.now() * 1000;
    held.forEach((partition) => emit({ event: "revoked", topic, partition, at_us }));
    held = payload.memberAssignment[topic] ?? [];
    held.forEach((partition) => emit({ event: "assigned", topic, partition, at_us }));
  });
}

/** @param {Options} options */
async function consume(options) {
  const consumer = connect(options).consumer({
    groupId: options.group,
    sessionTimeout: options.session_timeout_ms,
    heartbeatInterval: options.interval_ms,
    maxWaitTimeInMs: options.interval_ms,
  });
  reportChanges(consumer, options.topic);
  await consumer.connect();
  await consumer.subscribe({ topic: options.topic, fromBeginning: true });
  await consumer.run({ eachMessage: report });
  await once(process.stdin.resume(), "end");
  await consumer.disconnect();
}

/** @param {Options} options */
async function transact(options) {
  const { topic, group, output, partitions } = options;
  const consumer = connect(options).consumer({ groupId: group, maxWaitTimeInMs: 100 });
  const arrivals = new EventEmitter();
  const unread = on(arrivals, "message");
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    eachMessage: async ({ message }) => void arrivals.emit("message", message),
  });
  const producer = await connectProducer(options, group);
  /** @type {import("kafkajs").KafkaMessage | null} */
  let pending = null;
  for await (const line of createInterface({ input: process.stdin })) {
    /** @type {import("kafkajs").KafkaMessage} */
    const message = pending ?? (await unread.next()).value[0];
    const { value } = message;
    const transaction = await producer.transaction();
    const messages = Array.from({ length: partitions }, (_, partition) => ({ partition, value }));
    await transaction.send({ topic: output, messages });
    const next = { partition: 0, offset: String(Number(message.offset) + 1) };
    const topics = [{ topic, partitions: [next] }];
    await transaction.sendOffsets({ consumerGroupId: group, topics });
    const { commit } = JSON.parse(line);
    await (commit ? transaction.commit() : transaction.abort());
    pending = commit ? null : message;
    emit({ event: "ended" });
  }
  await Promise.all([producer.disconnect(), consumer.disconnect()]);
}

/** @type {Record<string, (options: Options) => Promise<void>>} */
const commands = { produce, consume, transact };
await commands[process.argv[2]](JSON.parse(process.argv[3]));
