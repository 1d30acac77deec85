"""Drives kafka-python by the contract in compat-tests/README.md."""

import logging
from itertools import chain

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.structs import OffsetAndMetadata

import contract
from contract import Json

ASSIGNORS = {
    "range": RangePartitionAssignor,
    "roundrobin": RoundRobinPartitionAssignor,
    "sticky": StickyPartitionAssignor,
    "cooperative-sticky": CooperativeStickyAssignor,
}


def connection(options: Json) -> Json:
    servers = options["bootstrap"].split(",")
    config = {"bootstrap_servers": servers, "client_id": options["client_id"]}
    if login := options["login"]:
        config |= {
            "security_protocol": "SASL_SSL",
            "ssl_cafile": login["ca"],
            "sasl_mechanism": login["mechanism"],
            "sasl_plain_username": login["user"],
            "sasl_plain_password": login["password"],
        }
    return config


def produce(options: Json) -> None:
    codec = None if options["codec"] == "none" else options["codec"]
    producer = KafkaProducer(**connection(options), compression_type=codec, enable_idempotence=True)
    for burst in contract.bursts():
        answers = [
            producer.send(
                options["topic"],
                partition=record["partition"],
                key=record["key"].encode(),
                value=record["value"].encode(),
                headers=[(name, value.encode()) for name, value in record["headers"].items()],
            )
            for record in burst
        ]
        for answer in answers:
            answer.get()
        contract.emit("acked", count=len(burst))
    producer.close()


class ChangeReporter(ConsumerRebalanceListener):
    def on_partitions_assigned(self, assigned: list[TopicPartition]) -> None:
        contract.emit_changes("assigned", assigned)

    def on_partitions_revoked(self, revoked: list[TopicPartition]) -> None:
        contract.emit_changes("revoked", revoked)


def consume(options: Json) -> None:
    config = connection(options) | {
        "group_id": options["group"],
        "group_instance_id": options["instance_id"],
        "client_rack": options["rack"] or "",
        "auto_offset_reset": "earliest",
        "session_timeout_ms": options["session_timeout_ms"],
        "heartbeat_interval_ms": options["interval_ms"],
        "auto_commit_interval_ms": options["interval_ms"],
        "fetch_max_wait_ms": options["interval_ms"],
    }
    if options["assignor"]:
        config["partition_assignment_strategy"] = [ASSIGNORS[options["assignor"]]]
    consumer = KafkaConsumer(**config)
    consumer.subscribe([options["topic"]], listener=ChangeReporter())
    # Metadata that arrives after the first join makes it join again, and if a poll times out
    # during that join it never takes up its assignment. So: metadata first, and patient polls.
    consumer.partitions_for_topic(options["topic"])
    watcher = contract.watch_input()
    while watcher.is_alive():
        for record in chain.from_iterable(consumer.poll(timeout_ms=1000).values()):
            contract.emit(
                "record",
                topic=record.topic,
                partition=record.partition,
                offset=record.offset,
                key=record.key,
                value=record.value,
                headers=dict(record.headers),
            )
    consumer.close()


def transact(options: Json) -> None:
    reading = {"group_id": options["group"], "auto_offset_reset": "earliest"}
    consumer = KafkaConsumer(**connection(options), **reading, enable_auto_commit=False)
    consumer.subscribe([options["topic"]])
    consumer.partitions_for_topic(options["topic"])  # As in `consume`.
    producer = KafkaProducer(**connection(options), transactional_id=options["group"])
    producer.init_transactions()
    for record, commit in contract.transactions(lambda: next(consumer)):
        producer.begin_transaction()
        for partition in range(options["partitions"]):
            producer.send(options["output"], record.value, partition=partition)
        source = TopicPartition(record.topic, record.partition)
        offsets = {source: OffsetAndMetadata(record.offset + 1, "", -1)}
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.flush()
        if commit:
            producer.commit_transaction()
        else:
            producer.abort_transaction()
    producer.close()
    consumer.close()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    contract.run(produce=produce, consume=consume, transact=transact)
