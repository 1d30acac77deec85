package main

import (
	"context"
	"io"
	"log"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A producer's requests have from one to this many batches, each for another partition.
	mostBatches = 4
	// A consumer asks for this many batches of each partition, which retention must keep.
	fetchedBatches = 4
	// A consumer stops reading at the first answer that is larger.
	stallingBytes = 1 << 20
	fetchPeriod   = time.Second
	lightPause    = 10 * time.Millisecond
	// What a batch adds to each value.
	recordOverhead = 10
	// The Java client's. Left to grow, the buffers of both ends reach the kernel's limit for all of
	// TCP, and it drops packets.
	sendBufferBytes, receiveBufferBytes = 128 << 10, 64 << 10
)

// flood is producers and consumers on bare sockets. A real client would spend more CPU on a batch
// than the server does, and so could not overload it on the same machine.
type flood struct {
	batch   []byte
	records int
	// A Fetch of the newest batches.
	fetch atomic.Pointer[[]byte]

	storedBatches, stalls, producersClosed, consumersClosed atomic.Int64
}

// overload times a light client during a flood, which ends only with the process. Each of its round
// trips is a small record's Produce and then its Fetch. The last counts however long it takes.
func overload() sample {
	light := newClient(kgo.DefaultProduceTopic(*lightTopic), kgo.ConsumeTopics(*lightTopic))
	roundTrip := func() time.Duration {
		began := time.Now()
		produceOne(light, 0)
		must(light.PollFetches(context.Background()).Err())
		return time.Since(began)
	}
	roundTrip() // Connects, and gets a producer id.

	records := *batchBytes/(bulkRecordBytes+recordOverhead) - 1
	f, watcher := &flood{batch: plainBatch(jsonValues()[:records]), records: records}, newClient()
	f.aimFetch(watcher)
	go func() {
		for range time.Tick(fetchPeriod / 4) {
			f.aimFetch(watcher)
		}
	}()
	// All connect first, as a server that is flooded might be slow to accept the rest.
	conns := make([]net.Conn, *producers+*consumers)
	for index := range conns {
		conns[index] = dialNarrow()
	}
	requests := map[[2]int][]byte{}
	for index, conn := range conns[:*producers] {
		first, batches := index%*partitions, 1 + index / *partitions % mostBatches
		key := [2]int{first, batches}
		if requests[key] == nil {
			requests[key] = frame(produceRequest(f.batch, first, batches))
		}
		request := requests[key]
		go persist(conn, &f.producersClosed, func(conn net.Conn) { f.produce(conn, request) })
	}
	for _, conn := range conns[*producers:] {
		go persist(conn, &f.consumersClosed, f.stall)
	}

	var delays []time.Duration
	began, before := time.Now(), f.storedBatches.Load()
	for ; time.Since(began) < *duration; time.Sleep(lightPause) {
		delays = append(delays, roundTrip())
	}
	seconds, stored := time.Since(began).Seconds(), f.storedBatches.Load()-before
	if stored == 0 || *consumers > 0 && f.stalls.Load() == 0 {
		log.Fatalf("%d batches were stored, and %d consumers stalled", stored, f.stalls.Load())
	}
	result := sample{
		"seconds":          seconds,
		"mb_per_s":         float64(stored) * float64(len(f.batch)) / 1e6 / seconds,
		"stalls":           float64(f.stalls.Load()),
		"producers_closed": float64(f.producersClosed.Load()),
		"consumers_closed": float64(f.consumersClosed.Load()),
	}
	result.addDelays("light_", delays)
	return result
}

func (f *flood) aimFetch(watcher *kgo.Client) {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MaxBytes = fetchVersion, 50<<20
	request.Topics = []kmsg.FetchRequestTopic{{Topic: *topic}}
	for index, end := range endOffsets(watcher) {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition = int32(index)
		partition.FetchOffset = max(0, end-int64(fetchedBatches*f.records))
		partition.PartitionMaxBytes = int32(fetchedBatches * len(f.batch))
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
	}
	f.fetch.Store(new(frame(request)))
}

// produce sends the request again and again, as fast as the server reads it.
func (f *flood) produce(conn net.Conn, request []byte) {
	go func() {
		for send(conn, request) {
		}
	}()
	for {
		size, open := answerSize(conn)
		body := make([]byte, size)
		if _, err := io.ReadFull(conn, body); !open || err != nil {
			return
		}
		answer := kmsg.ProduceResponse{Version: produceVersion}
		must(answer.ReadFrom(body[4:])) // After the correlation id.
		for _, partition := range answer.Topics[0].Partitions {
			must(kerr.ErrorForCode(partition.ErrorCode))
			f.storedBatches.Add(1)
		}
	}
}

// stall fetches until a large answer begins. From then on it only sends fetches.
func (f *flood) stall(conn net.Conn) {
	for ; send(conn, *f.fetch.Load()); time.Sleep(fetchPeriod / 4) {
		size, open := answerSize(conn)
		if !open {
			return
		}
		if size > stallingBytes {
			f.stalls.Add(1)
			break
		}
		if _, err := io.CopyN(io.Discard, conn, int64(size)); err != nil {
			return
		}
	}
	for send(conn, *f.fetch.Load()) {
		time.Sleep(fetchPeriod)
	}
}

// persist connects again whenever the server has closed the connection, which ends the work.
func persist(conn net.Conn, closed *atomic.Int64, work func(net.Conn)) {
	for ; ; conn = dialNarrow() {
		work(conn)
		conn.Close()
		closed.Add(1)
	}
}

func dialNarrow() net.Conn {
	conn := dial().(*net.TCPConn)
	must(conn.SetWriteBuffer(sendBufferBytes))
	must(conn.SetReadBuffer(receiveBufferBytes))
	return conn
}
