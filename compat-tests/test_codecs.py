"""Every codec of every client."""

import pytest

from harness.drivers import Consumer, Producer, read_together
from harness.records import laid_out
from harness.topics import Topic


@pytest.mark.mostly_single
def test_every_codec_round_trips(run, server, name, client):
    topic = Topic(server, name, partitions=2).create()
    consumer = run(Consumer(client, topic, "reader"))
    producers = {codec: run(Producer(client, topic, codec)) for codec in client.codecs}
    sent = []

    for codec, producer in producers.items():
        start = len(sent) // 2
        producer.write(300)
        producer.finish()
        sent += producer.sent
        # A client that misjudges the server's versions stops compressing without a word.
        for batches in topic.batches():
            assert {batch.codec for batch in batches if batch.base_offset >= start} == {codec}

    assert read_together([consumer], laid_out(sent)) == laid_out(sent)
    consumer.finish()
