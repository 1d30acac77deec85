// The chaos run's franz-go clients. Each process plays one role until its input ends, and prints
// the events of ../history.py.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"
)

// options is Client in ../workload.py.
type options struct {
	Name, Role, Site, Group, Assignor, Rack, Plant string
	Bootstrap, Topics                              []string
	Partitions                                     int32
	Seed                                           uint64
	// For the watcher: with each group, another that has the same coordinator.
	Neighbours map[string]string
	// For a move.
	Moves []move
}

type fields map[string]any

// Long enough for a busy machine, and short enough that a fault outlasts it.
const timeout = 3 * time.Second

var (
	opts   options
	random *rand.Rand
	output sync.Mutex
)

func main() {
	must(json.Unmarshal([]byte(os.Args[1]), &opts))
	random = rand.New(rand.NewPCG(opts.Seed, 0))
	running, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, err := io.Copy(io.Discard, os.Stdin)
		must(err)
	}()
	role := map[string]func(context.Context){
		"writer":     write,
		"transactor": transact,
		"copier":     copyRecords,
		"reader":     read,
		"member":     consume,
		"watcher":    watch,
		"mover":      reassign,
	}[opts.Role]
	// A role returns when it wants a new client.
	for running.Err() == nil {
		role(running)
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// now reads the clock that every process of the run shares.
func now() float64 {
	var at unix.Timespec
	must(unix.ClockGettime(unix.CLOCK_MONOTONIC, &at))
	return float64(at.Nano()) / 1e9
}

func emit(event string, it fields) {
	output.Lock()
	defer output.Unlock()
	it["event"], it["client"], it["at"] = event, opts.Name, now()
	must(json.NewEncoder(os.Stdout).Encode(it))
}

func config(more ...kgo.Opt) []kgo.Opt {
	stamp := func() string { return time.Now().UTC().Format("15:04:05.000 ") }
	return append([]kgo.Opt{
		kgo.SeedBrokers(opts.Bootstrap...),
		kgo.ClientID(opts.Name),
		kgo.DialTimeout(timeout),
		kgo.RequestTimeoutOverhead(timeout),
		kgo.ProduceRequestTimeout(timeout),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.MetadataMaxAge(5 * time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 250 * time.Millisecond }),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, stamp)),
	}, more...)
}

func connect(more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(config(more...)...)
	must(err)
	return client
}
