"""Drives librdkafka, through confluent-kafka, by the contract in compat-tests/README.md."""

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

import contract
from contract import Json


def connection(options: Json) -> Json:
    return {"bootstrap.servers": options["bootstrap"], "client.id": options["client_id"]}


def raise_failure(error: KafkaError | None, _message: Message) -> None:
    if error:
        raise KafkaException(error)


def produce(options: Json) -> None:
    producer = Producer(
        connection(options) | {"compression.type": options["codec"], "enable.idempotence": True}
    )
    for burst in contract.bursts():
        for record in burst:
            producer.produce(options["topic"], on_delivery=raise_failure, **record)
        producer.flush()
        contract.emit("acked", count=len(burst))


def consume(options: Json) -> None:
    config = connection(options) | {
        "group.id": options["group"],
        "group.instance.id": options["instance_id"],
        "auto.offset.reset": "earliest",
        "session.timeout.ms": options["session_timeout_ms"],
        "heartbeat.interval.ms": options["interval_ms"],
        "auto.commit.interval.ms": options["interval_ms"],
        "fetch.wait.max.ms": options["interval_ms"],
    }
    if options["cooperative"]:
        config["partition.assignment.strategy"] = "cooperative-sticky"
    consumer = Consumer(config)
    consumer.subscribe([options["topic"]], on_revoke=lambda _, gone: contract.emit_revoked(gone))
    watcher = contract.watch_input()
    while watcher.is_alive():
        if (message := consumer.poll(0.1)) is not None:
            report(message)
    consumer.close()


def report(message: Message) -> None:
    raise_failure(message.error(), message)
    contract.emit(
        "record",
        partition=message.partition(),
        offset=message.offset(),
        key=message.key(),
        value=message.value(),
        headers=dict(message.headers() or []),
    )


if __name__ == "__main__":
    contract.run(produce=produce, consume=consume)
