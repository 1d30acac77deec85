// Command load puts one load on a Kafka server, and prints one sample as a JSON object. Unless it
// uses bare sockets, it comes from an idempotent franz-go client with acks=all. Any failed record
// is fatal.
package main

import (
	"encoding/json"
	"flag"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	bootstrap  = flag.String("bootstrap", "", "the servers' addresses, with commas")
	serverPids = flag.String("server-pids", "", "the processes whose CPU time is measured, likewise")
	replicas   = flag.Int("replicas", 1, "how many replicas each partition has")
	topic      = flag.String("topic", "", "a topic, which for consume must be empty")
	partitions = flag.Int("partitions", 1, "how many partitions the topic has")
	duration   = flag.Duration("duration", 3*time.Second, "the length of the measured window")
	batchBytes = flag.Int("batch-bytes", 1_000_000, "the limit of a batch, where they are large")
	lz4        = flag.Bool("lz4", false, "produce, catch-up, committed, latency: compress")
	producers  = flag.Int("producers", 1, "wait, overload: how many clients")
	mirror     = flag.String("mirror", "", "catch-up, committed, latency: the servers with the copy")
	copierPid  = flag.Int("copier-pid", 0, "catch-up, committed: what to freeze while the backlog grows")
	admin      = flag.String("admin", "", "committed: in place of that, the admin port of a forward to pause")
	backlog    = flag.Int("backlog", 0, "catch-up, committed: how many records")
	listen     = flag.String("listen", "", "line, edges: the address of each line's far end; bare-server: its own")
	roundTrip  = flag.Duration("round-trip", 0, "line, edges: the delay of both directions together")
	kbits      = flag.Int("kbits", 0, "line: the rate of each direction, if it is limited")
	edgeList   = flag.String("edges", "", "edges: their addresses, with commas")
	nearEnds   = flag.String("near-ends", "", "edges: the hub's listener for each line, likewise")
	seed       = flag.Uint64("seed", 1, "edges: decides the cuts")
	consumers  = flag.Int("consumers", 0, "overload: how many stop reading")
	lightTopic = flag.String("light-topic", "", "overload: the light client's, which must be empty")
	count      = flag.Int("count", 0, "scale.go, counted.go: how many to make")
	serverSide = flag.Bool("server-side", false, "members: use KIP-848")
	hold       = flag.Bool("hold", false, "stay connected after the sample, until standard input ends")
	syncing    = flag.Bool("sync", false, "bare-server: answer only once the bytes are on disk")
	period     = flag.Duration("period", 0, "bare-produce: the least time between a producer's requests")
)

var loads = map[string]func() sample{
	"produce":   produceInBulk,
	"consume":   consumeInBulk,
	"wait":      produceAndWait,
	"latency":   sendToReceipt,
	"rounds":    roundsOnDemand,
	"catch-up":  catchUp,
	"line":      delayLine,
	"committed": catchUpCommitted,
	"edges":     edgesThroughCuts,
	"overload":  overload,
	"churn":     churn,

	"topics":      createTopics,
	"write-all":   writeToAll,
	"connections": openConnections,
	"groups":      formGroups,
	"commits":     readCommits,
	"members":     joinGroup,
	"fill":        fill,

	"counted-produce": produceCounted,
	"counted-fetch":   fetchCounted,

	"bare-server":  serveBare,
	"bare-produce": produceBare,
	"bare-consume": consumeBare,
}

func main() {
	if len(os.Args) < 2 || loads[os.Args[1]] == nil {
		log.Fatalf("usage: load %s [FLAGS]", strings.Join(slices.Sorted(maps.Keys(loads)), "|"))
	}
	must(flag.CommandLine.Parse(os.Args[2:]))
	must(json.NewEncoder(os.Stdout).Encode(loads[os.Args[1]]()))
	if *hold {
		mustHave(io.ReadAll(os.Stdin))
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func mustHave[T any](value T, err error) T {
	must(err)
	return value
}

func newClient(config ...kgo.Opt) *kgo.Client {
	common := []kgo.Opt{
		seeds(*bootstrap),
		kgo.DefaultProduceTopic(*topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0),
		kgo.StopProducerOnDataLossDetected(),
		kgo.DisableClientMetrics(),
	}
	client, err := kgo.NewClient(append(common, config...)...)
	must(err)
	return client
}

func seeds(addresses string) kgo.Opt {
	return kgo.SeedBrokers(strings.Split(addresses, ",")...)
}

func partitionOf(sequence int) int32 {
	return int32(sequence % *partitions)
}
