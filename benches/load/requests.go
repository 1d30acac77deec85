package main

import (
	"context"
	"encoding/binary"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const smallRecordBytes = 100

// requestCounter counts the Produce requests that clients write to their sockets.
type requestCounter struct{ atomic.Int64 }

func (c *requestCounter) OnBrokerWrite(
	_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error,
) {
	if kmsg.Key(key) == kmsg.Produce {
		c.Add(1)
	}
}

func produceOne(client *kgo.Client, sequence int) {
	record := &kgo.Record{Partition: partitionOf(sequence), Value: make([]byte, smallRecordBytes)}
	must(client.ProduceSync(context.Background(), record).FirstErr())
}

// produceAndWait gives each producer its own client, and so its own connection and producer id.
func produceAndWait() sample {
	var requests requestCounter
	m := meter{recordBytes: smallRecordBytes}
	var workers []func()
	for producer := range *producers {
		client := newClient(kgo.WithHooks(&requests))
		defer client.Close()
		produceOne(client, 0) // Connects, and gets a producer id.
		workers = append(workers, func() {
			for sequence := producer * *partitions / *producers; !m.done.Load(); sequence++ {
				sent := time.Now()
				produceOne(client, sequence)
				m.completed(time.Since(sent))
			}
		})
	}
	requests.Store(0)
	result := m.measure(workers...)
	if requests.Load() != m.records.Load() {
		log.Fatalf("%d records went in %d requests", m.records.Load(), requests.Load())
	}
	return result
}

// sendToReceipt sends a record every millisecond, without waiting for answers, to a consumer in
// this process. A record carries the time at which it was handed to the producer. It ends only
// when all have arrived.
func sendToReceipt() sample {
	values, codec := [][]byte{make([]byte, smallRecordBytes)}, kgo.NoCompression()
	if *lz4 {
		values, codec = jsonValues(), kgo.Lz4Compression()
	}
	producer := newClient(kgo.ProducerBatchCompression(codec))
	defer producer.Close()
	consumer := newReader(consumeFrom(endOffsets(producer)))
	produceOne(producer, 0)
	must(consumer.PollFetches(context.Background()).Err())

	m := meter{recordBytes: len(values[0])}
	began := time.Now()
	send := func() {
		defer consumer.Close()
		sequence := 0
		for ; !m.done.Load(); sequence++ {
			time.Sleep(time.Until(began.Add(time.Duration(sequence) * time.Millisecond)))
			value := slices.Clone(values[sequence%len(values)])
			binary.BigEndian.PutUint64(value, uint64(time.Since(began)))
			record := &kgo.Record{Partition: partitionOf(sequence), Value: value}
			producer.Produce(context.Background(), record, func(_ *kgo.Record, err error) { must(err) })
		}
		must(producer.Flush(context.Background()))
		for m.records.Load() < int64(sequence) {
			time.Sleep(pollInterval)
		}
	}
	receive := func() {
		for {
			fetches := consumer.PollFetches(context.Background())
			if fetches.IsClientClosed() {
				return
			}
			must(fetches.Err())
			fetches.EachRecord(func(record *kgo.Record) {
				m.completed(time.Since(began) - time.Duration(binary.BigEndian.Uint64(record.Value)))
			})
		}
	}
	return m.measure(send, receive)
}
