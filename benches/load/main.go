// Command load puts one load on a Kafka server, through an idempotent franz-go client with
// acks=all, and prints one sample as a JSON object. Any failed record is fatal.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"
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
	batchBytes = flag.Int("batch-bytes", 1_000_000, "produce, consume, catch-up: the limit of a batch")
	lz4        = flag.Bool("lz4", false, "produce, catch-up, latency: compress")
	producers  = flag.Int("producers", 1, "wait: how many clients")
	mirror     = flag.String("mirror", "", "catch-up, latency: the servers that copy the topic")
	copierPid  = flag.Int("copier-pid", 0, "catch-up: the process to freeze while the backlog grows")
	backlog    = flag.Int("backlog", 0, "catch-up: how many records")
	listen     = flag.String("listen", "", "line: the address of its far end")
	roundTrip  = flag.Duration("round-trip", 0, "line: the delay of both directions together")
	kbits      = flag.Int("kbits", 0, "line: the rate of each direction, if it is limited")
)

var loads = map[string]func() sample{
	"produce":  produceInBulk,
	"consume":  consumeInBulk,
	"wait":     produceAndWait,
	"latency":  sendToReceipt,
	"rounds":   roundsOnDemand,
	"catch-up": catchUp,
	"line":     delayLine,
}

func main() {
	if len(os.Args) < 2 || loads[os.Args[1]] == nil {
		log.Fatal("usage: load produce|consume|wait|latency|rounds|catch-up|line [FLAGS]")
	}
	must(flag.CommandLine.Parse(os.Args[2:]))
	must(json.NewEncoder(os.Stdout).Encode(loads[os.Args[1]]()))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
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
