package main

import (
	"context"
	"encoding/binary"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// From one record of an edge to its next.
	edgePeriod = 100 * time.Millisecond
	// The stretch with no cuts is this part of the duration.
	calmShare = 0.2
	// From the start of one cut to that of the next, on any line.
	longestGap = 8 * time.Second
	// About half of the cuts outlast a forward's transaction timeout.
	shortestCut, longestCut = 2 * time.Second, 18 * time.Second
	// How long after the last send and the last cut a record counts as lost.
	edgePatience = 45 * time.Second
)

// stamp is how a record's value starts.
type stamp struct {
	Edge, Sequence int64
	Sent           time.Duration
}

type edge struct {
	number   int
	producer *kgo.Client
	line     *cutLine
	wasCut   bool
	sent     int64
	// Of the records that the hub's reader has got.
	received meter
}

// fleet is the edges, each with its producer and its line to the hub.
type fleet struct {
	edges []*edge
	began time.Time
}

type cut struct {
	edge       int
	at, length time.Duration
	silent     bool
}

// edgesThroughCuts feeds the hub from every edge, first with no cuts and then with them. It fails
// unless a read_committed consumer of the hub gets each edge's records once, and in order.
func edgesThroughCuts() sample {
	f := newFleet()
	go f.receive()
	result, calm := sample{}, time.Duration(float64(*duration)*calmShare)
	cuts := planCuts(len(f.edges), *duration-calm)

	f.roundOfRecords() // Every forward has connected after this.
	f.sendFor(calm)
	result.addDelays("calm_", slices.Concat(f.drain()...))

	var cutting sync.WaitGroup
	result["resets"], result["black_holes"] = 0, 0
	for _, cut := range cuts {
		edge := f.edges[cut.edge]
		kind, begin := "resets", edge.line.reset
		if cut.silent {
			kind, begin = "black_holes", edge.line.swallow
		}
		edge.wasCut = true
		result[kind]++
		cutting.Go(func() {
			time.Sleep(cut.at)
			begin(cut.length)
		})
	}
	f.sendFor(*duration - calm)
	// A black hole needs a record to begin.
	cutsOver := make(chan struct{}, 1)
	go func() {
		cutting.Wait()
		cutsOver <- struct{}{}
	}()
	for len(cutsOver) == 0 {
		f.sendFor(edgePeriod)
	}
	var spared []time.Duration
	delays := f.drain()
	for _, edge := range f.edges {
		if !edge.wasCut {
			spared = append(spared, delays[edge.number]...)
			result["spared_edges"]++
		}
	}
	result.addDelays("spared_", spared)
	result.addDelays("all_", slices.Concat(delays...))

	f.roundOfRecords() // A late duplicate would come before these.
	return result
}

func newFleet() *fleet {
	f := &fleet{began: time.Now()}
	farEnds, nearEnds := strings.Split(*listen, ","), strings.Split(*nearEnds, ",")
	for number, address := range strings.Split(*edgeList, ",") {
		line := newCutLine(farEnds[number], nearEnds[number])
		f.edges = append(f.edges, &edge{number: number, producer: newClient(seeds(address)), line: line})
	}
	return f
}

// planCuts takes the two kinds in turn. It spares at least the first edge.
func planCuts(edges int, stretch time.Duration) []cut {
	if edges < 2 {
		log.Fatal("there must be an edge to cut, and one to spare")
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	var cuts []cut
	for at := time.Duration(0); at < stretch; at += between(0, longestGap) {
		length := min(between(shortestCut, longestCut), stretch-at)
		cuts = append(cuts, cut{1 + random.IntN(edges-1), at, length, len(cuts)%2 == 0})
	}
	return cuts
}

// sendFor has the edges send in turn, at even intervals, and does not wait for answers.
func (f *fleet) sendFor(stretch time.Duration) {
	began, step := time.Now(), edgePeriod/time.Duration(len(f.edges))
	for turn := range int(stretch / step) {
		f.send(f.edges[turn%len(f.edges)])
		time.Sleep(time.Until(began.Add(time.Duration(turn+1) * step)))
	}
}

func (f *fleet) send(edge *edge) {
	value := make([]byte, smallRecordBytes)
	_, err := binary.Encode(value, binary.BigEndian,
		stamp{int64(edge.number), edge.sent, time.Since(f.began)})
	must(err)
	edge.sent++
	edge.producer.Produce(context.Background(), &kgo.Record{Value: value},
		func(_ *kgo.Record, err error) { must(err) })
}

func (f *fleet) roundOfRecords() {
	for _, edge := range f.edges {
		f.send(edge)
	}
	f.drain()
}

// drain waits for all that was sent, and returns each edge's delays since the last call.
func (f *fleet) drain() [][]time.Duration {
	var delays [][]time.Duration
	deadline := time.Now().Add(edgePatience)
	for _, edge := range f.edges {
		for edge.received.records.Load() < edge.sent {
			if time.Now().After(deadline) {
				log.Fatalf("only %d of the %d records of edge %d have arrived",
					edge.received.records.Load(), edge.sent, edge.number)
			}
			time.Sleep(pollInterval)
		}
		delays = append(delays, edge.received.takeDelays())
	}
	return delays
}

func (f *fleet) receive() {
	consumer := newClient(kgo.ConsumeTopics(*topic), readCommitted)
	for {
		fetches := consumer.PollFetches(context.Background())
		must(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			var got stamp
			_, err := binary.Decode(record.Value, binary.BigEndian, &got)
			must(err)
			received := &f.edges[got.Edge].received
			if due := received.records.Load(); got.Sequence != due {
				log.Fatalf("offset %d has record %d of edge %d, where %d is due",
					record.Offset, got.Sequence, got.Edge, due)
			}
			received.completed(time.Since(f.began) - got.Sent)
		})
	}
}
