"""Drives librdkafka, through confluent-kafka, by the contract in compat-tests/README.md."""

import sys
import time
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

import contract
from contract import Json


def connection(options: Json) -> Json:
    config = {"bootstrap.servers": options["bootstrap"], "client.id": options["client_id"]}
    if login := options["login"]:
        config |= {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": login["ca"],
            "sasl.mechanism": login["mechanism"],
            "sasl.username": login["user"],
            "sasl.password": login["password"],
        }
    return config


def outlive(options: Json, error: KafkaError, **fields: object) -> None:
    if not options.get("outlive_errors"):
        raise KafkaException(error)
    contract.emit("error", message=str(error), **fields)


def produce(options: Json) -> None:
    producer = Producer(
        connection(options) | {"compression.type": options["codec"], "enable.idempotence": True}
    )
    acked: list[int] = []

    def note(index: int, error: KafkaError | None, _message: Message) -> None:
        if error:
            outlive(options, error, index=index)
        else:
            acked.append(index)

    for burst in contract.bursts():
        acked.clear()
        for index, record in enumerate(burst):
            producer.produce(options["topic"], on_delivery=partial(note, index), **record)
        producer.flush()
        contract.emit("acked", count=len(acked))


def membership(options: Json) -> Json:
    config = connection(options) | {
        "group.id": options["group"],
        "group.protocol": options["protocol"],
        "group.instance.id": options["instance_id"],
        "client.rack": options["rack"],
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": options["interval_ms"],
        "fetch.wait.max.ms": options["interval_ms"],
        "enable.auto.commit": not options["ordered_commits"],
    }
    if options["protocol"] == "consumer":
        return config | {"group.remote.assignor": options["assignor"]}
    if options["assignor"]:
        config["partition.assignment.strategy"] = options["assignor"]
    return config | {
        "session.timeout.ms": options["session_timeout_ms"],
        "heartbeat.interval.ms": options["interval_ms"],
    }


def consume(options: Json) -> None:
    consumer = Consumer(membership(options))
    consumer.subscribe(
        [f"^{options['pattern']}" if options["pattern"] else options["topic"]],
        on_assign=lambda _, gained: contract.emit_changes("assigned", gained),
        on_revoke=lambda _, gone: contract.emit_changes("revoked", gone),
    )
    watcher = contract.watch_input()
    commit_at = 0.0
    while watcher.is_alive():
        if (message := consumer.poll(0.1)) is not None:
            report(options, message)
        if options["ordered_commits"] and time.monotonic() > commit_at:
            commit_and_wait(consumer)
            commit_at = time.monotonic() + options["interval_ms"] / 1000
    consumer.close()


def commit_and_wait(consumer: Consumer) -> None:
    """A failure is only logged, as that of an automatic commit is."""
    try:
        consumer.commit(asynchronous=False)
    except KafkaException as failure:
        if failure.args[0].code() != KafkaError._NO_OFFSET:
            print(f"a commit failed: {failure}", file=sys.stderr)


def report(options: Json, message: Message) -> None:
    if error := message.error():
        outlive(options, error)
        return
    contract.emit(
        "record",
        topic=message.topic(),
        partition=message.partition(),
        offset=message.offset(),
        key=message.key(),
        value=message.value(),
        headers=dict(message.headers() or []),
    )


def transact(options: Json) -> None:
    reading = {"group.id": options["group"], "auto.offset.reset": "earliest"}
    consumer = Consumer(connection(options) | reading | {"enable.auto.commit": False})
    consumer.subscribe([options["topic"]])
    producer = Producer(connection(options) | {"transactional.id": options["group"]})
    producer.init_transactions()
    for message, commit in contract.transactions(lambda: consumer.consume(1)[0]):
        if error := message.error():
            raise KafkaException(error)
        producer.begin_transaction()
        for partition in range(options["partitions"]):
            producer.produce(options["output"], message.value(), partition=partition)
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.flush()
        if commit:
            producer.commit_transaction()
        else:
            producer.abort_transaction()
    consumer.close()


if __name__ == "__main__":
    contract.run(produce=produce, consume=consume, transact=transact)
