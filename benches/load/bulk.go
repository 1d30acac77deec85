package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	bulkRecordBytes = 1000
	// Bounds the disk that one run takes, at 8 GB for all replicas together.
	maxStoredRecords = 8_000_000
	// 250 MB, which the consume load reads again and again from the page cache.
	consumedRecords = 250_000
)

// jsonValues are the same in every run, and too many to repeat within a codec's window.
func jsonValues() [][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	venues := []string{"london", "frankfurt", "new-york", "tokyo", "zurich"}
	values := make([][]byte, 4099)
	for i := range values {
		value := fmt.Appendf(nil, `{"id":"%016x","quotes":[`, random.Uint64())
		for len(value) < bulkRecordBytes-100 {
			value = fmt.Appendf(value, `{"venue":%q,"price":%.2f,"quantity":%d},`,
				venues[random.IntN(len(venues))], random.Float64()*1000, random.IntN(10_000))
		}
		value = append(value[:len(value)-1], `],"note":"`...)
		values[i] = fmt.Appendf(value, `%*s"}`, bulkRecordBytes-len(value)-2, "")
	}
	return values
}

// batchCounter shows whether the batches were as large as the row says.
type batchCounter struct{ batches, plainBytes, wireBytes atomic.Int64 }

func (c *batchCounter) OnProduceBatchWritten(
	_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.ProduceBatchMetrics,
) {
	c.batches.Add(1)
	c.plainBytes.Add(int64(batch.UncompressedBytes))
	c.wireBytes.Add(int64(batch.CompressedBytes))
}

func newBulkProducer(config ...kgo.Opt) *kgo.Client {
	// The linger is long so that batches fill, even when the server outruns the client.
	config = append(config,
		kgo.ProducerBatchMaxBytes(int32(*batchBytes)), kgo.ProducerLinger(200*time.Millisecond))
	if *lz4 {
		config = append(config, kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	}
	return newClient(config...)
}

// produceWhile writes to each partition in turn, as fast as the client takes records.
func produceWhile(client *kgo.Client, more func(sent int) bool, acked *atomic.Int64) {
	values := jsonValues()
	onAnswer := func(_ *kgo.Record, err error) {
		must(err)
		acked.Add(1)
	}
	for sent := 0; more(sent); sent++ {
		record := &kgo.Record{Partition: partitionOf(sent), Value: values[sent%len(values)]}
		client.Produce(context.Background(), record, onAnswer)
	}
	must(client.Flush(context.Background()))
}

func produceInBulk() sample {
	var counter batchCounter
	client := newBulkProducer(kgo.WithHooks(&counter))
	defer client.Close()
	m := meter{recordBytes: bulkRecordBytes, limit: maxStoredRecords / int64(*replicas)}
	result := m.measure(func() {
		produceWhile(client, func(int) bool { return !m.done.Load() }, &m.records)
	})
	batches := float64(counter.batches.Load())
	result["batch_kb"] = float64(counter.plainBytes.Load()) / batches / 1e3
	result["batch_kb_on_wire"] = float64(counter.wireBytes.Load()) / batches / 1e3
	return result
}

func consumeInBulk() sample {
	producer := newBulkProducer()
	produceWhile(producer, func(sent int) bool { return sent < consumedRecords }, new(atomic.Int64))
	producer.Close()

	m := meter{recordBytes: bulkRecordBytes}
	return m.measure(func() {
		for !m.done.Load() {
			consumeOnce(&m)
		}
	})
}

func consumeOnce(m *meter) {
	client := newClient(kgo.ConsumeTopics(*topic))
	defer client.Close()
	for read := 0; read < consumedRecords && !m.done.Load(); {
		fetches := client.PollFetches(context.Background())
		must(fetches.Err())
		read += fetches.NumRecords()
		m.records.Add(int64(fetches.NumRecords()))
	}
}
