package main

import (
	"bytes"
	"cmp"
	"context"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"
)

// CPU is counted for this long after a catch-up too, so that it includes Sluicegate's next sync.
const afterglow = 1200 * time.Millisecond

// newReader connects to the mirror, if there is one.
func newReader(config ...kgo.Opt) *kgo.Client {
	return newClient(append(config, seeds(cmp.Or(*mirror, *bootstrap)))...)
}

func consumeFrom(offsets []int64) kgo.Opt {
	starts := map[int32]kgo.Offset{}
	for index, offset := range offsets {
		starts[int32(index)] = kgo.NewOffset().At(offset)
	}
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{*topic: starts})
}

func endOffsets(client *kgo.Client) []int64 {
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: *topic}}
	for index := range int32(*partitions) {
		partition := kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.Timestamp = index, -1
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
	}
	answer, err := request.RequestWith(context.Background(), client)
	must(err)
	ends := make([]int64, *partitions)
	for _, partition := range answer.Topics[0].Partitions {
		must(kerr.ErrorForCode(partition.ErrorCode))
		ends[partition.Partition] = partition.Offset
	}
	return ends
}

// catchUp writes a backlog while the copier is frozen, and times it from the thaw until the mirror
// ends where the topic does. Bytes are those of the backlog's batches, as compressed.
func catchUp() sample {
	var counter batchCounter
	producer, watcher := newBulkProducer(kgo.WithHooks(&counter)), newReader()
	defer producer.Close()
	defer watcher.Close()
	if *copierPid <= 0 {
		log.Fatal("catch-up needs -copier-pid")
	}
	starts := endOffsets(watcher)
	must(unix.Kill(*copierPid, unix.SIGSTOP))
	produceWhile(producer, func(sent int) bool { return sent < *backlog }, new(atomic.Int64))
	ends := endOffsets(producer)
	unix.Sync()

	thawed, cpuBefore := time.Now(), serverCPU()
	must(unix.Kill(*copierPid, unix.SIGCONT))
	for !slices.Equal(endOffsets(watcher), ends) {
		// Exact to 2%, and too seldom to burden the server that is measured.
		time.Sleep(max(2*time.Millisecond, time.Since(thawed)/50))
	}
	seconds := time.Since(thawed).Seconds()
	time.Sleep(afterglow)
	cpu := (serverCPU() - cpuBefore).Seconds()

	size := float64(counter.wireBytes.Load())
	return sample{
		"seconds":      seconds,
		"mb":           size / 1e6,
		"mirror_mb":    float64(checkBacklog(starts)) / 1e6,
		"mb_per_s":     size / 1e6 / seconds,
		"kbit_per_s":   size * 8 / 1e3 / seconds,
		"cpu_s_per_gb": cpu / (size / 1e9),
	}
}

type fetchCounter struct{ atomic.Int64 }

func (c *fetchCounter) OnFetchBatchRead(
	_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics,
) {
	c.Add(int64(batch.CompressedBytes))
}

// checkBacklog finds each record of the backlog in its place in the mirror, and returns their
// compressed size there.
func checkBacklog(starts []int64) int64 {
	var size fetchCounter
	consumer := newReader(consumeFrom(starts), kgo.WithHooks(&size))
	defer consumer.Close()
	values := jsonValues()
	for read := 0; read < *backlog; {
		fetches := consumer.PollFetches(context.Background())
		must(fetches.Err())
		read += fetches.NumRecords()
		fetches.EachRecord(func(record *kgo.Record) {
			round := int(record.Offset - starts[record.Partition])
			sequence := round**partitions + int(record.Partition)
			if sequence >= *backlog || !bytes.Equal(record.Value, values[sequence%len(values)]) {
				log.Fatalf("the mirror differs at %d of partition %d", record.Offset, record.Partition)
			}
		})
	}
	return size.Load()
}
