// Command driver drives franz-go, Sarama or kafka-go by the contract in compat-tests/README.md.
// Its first argument names the client.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"time"
)

type options struct {
	Bootstrap        string `json:"bootstrap"`
	ClientID         string `json:"client_id"`
	Login            *login `json:"login"`
	Topic            string `json:"topic"`
	Codec            string `json:"codec"`
	Group            string `json:"group"`
	Protocol         string `json:"protocol"`
	Assignor         string `json:"assignor"`
	Pattern          string `json:"pattern"`
	InstanceID       string `json:"instance_id"`
	Rack             string `json:"rack"`
	BalanceRacks     bool   `json:"balance_racks"`
	OrderedCommits   bool   `json:"ordered_commits"`
	SessionTimeoutMs int    `json:"session_timeout_ms"`
	IntervalMs       int    `json:"interval_ms"`
	Output           string `json:"output"`
	Partitions       int32  `json:"partitions"`
	NoTopicIDs       bool   `json:"no_topic_ids"`
	OldFlow          bool   `json:"old_flow"`
	OutliveErrors    bool   `json:"outlive_errors"`
}

func (o options) seeds() []string {
	return strings.Split(o.Bootstrap, ",")
}

func (o options) sessionTimeout() time.Duration {
	return time.Duration(o.SessionTimeoutMs) * time.Millisecond
}

func (o options) interval() time.Duration {
	return time.Duration(o.IntervalMs) * time.Millisecond
}

type record struct {
	Partition int32             `json:"partition"`
	Key       string            `json:"key"`
	Value     string            `json:"value"`
	Headers   map[string]string `json:"headers"`
}

// Enough retries, at this pace, to outlast a restart of the server.
const (
	retries      = 600
	retryBackoff = 100 * time.Millisecond
)

var commands = map[string]func(options) error{
	"franz-go produce":  franzProduce,
	"franz-go consume":  franzConsume,
	"franz-go transact": franzTransact,
	"sarama produce":    saramaProduce,
	"sarama consume":    saramaConsume,
	"sarama transact":   saramaTransact,
	"kafka-go produce":  kafkaGoProduce,
	"kafka-go consume":  kafkaGoConsume,
}

func main() {
	if len(os.Args) != 4 || commands[os.Args[1]+" "+os.Args[2]] == nil {
		log.Fatal("usage: driver franz-go|sarama|kafka-go produce|consume|transact OPTIONS")
	}
	var opts options
	if err := json.Unmarshal([]byte(os.Args[3]), &opts); err != nil {
		log.Fatal(err)
	}
	if err := commands[os.Args[1]+" "+os.Args[2]](opts); err != nil {
		log.Fatalf("%s: %v", opts.ClientID, err)
	}
}

func forEachLine[T any](handle func(T) error) error {
	input := json.NewDecoder(os.Stdin)
	for {
		var line T
		if err := input.Decode(&line); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := handle(line); err != nil {
			return err
		}
	}
}

// forEachBurst passes each line of input to send, and reports it once send has returned.
func forEachBurst(send func([]record) error) error {
	return forEachLine(func(burst []record) error {
		if err := send(burst); err != nil {
			return err
		}
		emitAcked(len(burst))
		return nil
	})
}

// forEachTransaction calls transact for each line of input, and reports it once that has returned.
func forEachTransaction(transact func(commit bool) error) error {
	return forEachLine(func(line struct{ Commit bool }) error {
		if err := transact(line.Commit); err != nil {
			return err
		}
		emit(map[string]any{"event": "ended"})
		return nil
	})
}

// untilEndOfInput returns a context that is cancelled when standard input ends.
func untilEndOfInput() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
			log.Fatal(err)
		}
	}()
	return ctx
}

var outputLock sync.Mutex

func emit(event any) {
	outputLock.Lock()
	defer outputLock.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(event); err != nil {
		log.Fatal(err)
	}
}

func emitRecord(topic string, offset int64, r record) {
	emit(struct {
		Event  string `json:"event"`
		Topic  string `json:"topic"`
		Offset int64  `json:"offset"`
		record
	}{"record", topic, offset, r})
}

func emitAcked(count int) {
	emit(map[string]any{"event": "acked", "count": count})
}

func emitError(err error) {
	emit(map[string]any{"event": "error", "message": err.Error()})
}

// emitChange reports a partition as "assigned" or "revoked".
func emitChange(event, topic string, partition int32) {
	now := time.Now().UnixMicro()
	emit(map[string]any{"event": event, "topic": topic, "partition": partition, "at_us": now})
}
