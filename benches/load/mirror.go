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
	return latestOffsets(client, 0)
}

// stableOffsets are as far as a read_committed consumer can read.
func stableOffsets(client *kgo.Client) []int64 {
	return latestOffsets(client, 1)
}

func latestOffsets(client *kgo.Client, isolation int8) []int64 {
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = isolation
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

// setCopying freezes or thaws the copier. A forward is part of the server that takes the backlog,
// so it is paused instead.
func setCopying(on bool) {
	order, signal := "pause", unix.SIGSTOP
	if on {
		order, signal = "resume", unix.SIGCONT
	}
	switch {
	case *admin != "":
		orderForwards(order)
	case *copierPid > 0:
		must(unix.Kill(*copierPid, signal))
	default:
		log.Fatal("a backlog needs -copier-pid or -admin")
	}
}

// writeBacklog leaves the copier stopped, and no dirty pages.
func writeBacklog(producer *kgo.Client) {
	setCopying(false)
	produceWhile(producer, func(sent int) bool { return sent < *backlog }, new(atomic.Int64))
	unix.Sync()
}

// waitToLookAgain is exact to 2%, and too seldom to burden the server that is measured.
func waitToLookAgain(began time.Time) {
	time.Sleep(max(2*time.Millisecond, time.Since(began)/50))
}

// catchUp writes a backlog while the copier is frozen, and times it from the thaw until the mirror
// ends where the topic does. Bytes are those of the backlog's batches, as compressed.
func catchUp() sample {
	var counter batchCounter
	producer, watcher := newBulkProducer(kgo.WithHooks(&counter)), newReader()
	defer producer.Close()
	defer watcher.Close()
	starts := endOffsets(watcher)
	writeBacklog(producer)
	ends := endOffsets(producer)

	thawed, cpuBefore := time.Now(), serverCPU()
	setCopying(true)
	for !slices.Equal(endOffsets(watcher), ends) {
		waitToLookAgain(thawed)
	}
	seconds := time.Since(thawed).Seconds()
	time.Sleep(afterglow)
	cpu := (serverCPU() - cpuBefore).Seconds()

	copyEnds, copySize := checkBacklog(starts)
	if !slices.Equal(copyEnds, ends) {
		log.Fatalf("the mirror's records end at %v, and the topic's at %v", copyEnds, ends)
	}
	size := float64(counter.wireBytes.Load())
	return sample{
		"seconds":      seconds,
		"mb":           size / 1e6,
		"mirror_mb":    float64(copySize) / 1e6,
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

// checkBacklog finds each record of the backlog in the copy, once and in order. It returns the
// offset after each partition's last, and their compressed size there.
func checkBacklog(starts []int64, config ...kgo.Opt) ([]int64, int64) {
	var size fetchCounter
	consumer := newReader(append(config, consumeFrom(starts), kgo.WithHooks(&size))...)
	defer consumer.Close()
	values, rounds, ends := jsonValues(), make([]int, *partitions), slices.Clone(starts)
	for read := 0; read < *backlog; {
		fetches := consumer.PollFetches(context.Background())
		must(fetches.Err())
		read += fetches.NumRecords()
		fetches.EachRecord(func(record *kgo.Record) {
			sequence := rounds[record.Partition]**partitions + int(record.Partition)
			if sequence >= *backlog || !bytes.Equal(record.Value, values[sequence%len(values)]) {
				log.Fatalf("the copy differs at %d of partition %d", record.Offset, record.Partition)
			}
			rounds[record.Partition]++
			ends[record.Partition] = record.Offset + 1
		})
	}
	return ends, size.Load()
}
