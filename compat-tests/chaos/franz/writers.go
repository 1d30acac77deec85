package main

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	transactionTimeout = 10 * time.Second
	// After this a transaction is given up, with its client. The next client fences it.
	transactionPatience = 15 * time.Second
)

var serial int

func unique() string {
	serial++
	return fmt.Sprintf("%s:%d", opts.Name, serial)
}

// ballast makes segments long enough to have indexes. Now and then it is too much for the journal,
// so that the server syncs the segment itself.
func ballast() []byte {
	bytes := make([]byte, 300)
	if random.IntN(400) == 0 {
		bytes = make([]byte, 150_000)
	}
	for at := range bytes {
		bytes[at] = byte(random.Uint32())
	}
	return bytes
}

// send writes a new value to some partition. It sets failed unless that is acknowledged.
func send(client *kgo.Client, topic, txn, source string, failed *atomic.Bool) {
	value, partition := unique(), random.Int32N(opts.Partitions)
	emit("Send", fields{
		"topic": topic, "partition": partition, "value": value, "txn": txn, "source": source,
	})
	record := &kgo.Record{Topic: topic, Partition: partition, Key: ballast(), Value: []byte(value)}
	client.Produce(context.Background(), record, func(record *kgo.Record, err error) {
		if err != nil {
			log.Printf("%s failed: %v", value, err)
			failed.Store(true)
			return
		}
		emit("Ack", fields{"value": value, "offset": record.Offset})
	})
}

func write(running context.Context) {
	more := []kgo.Opt{kgo.ProducerOnDataLossDetected(func(topic string, partition int32) {
		emit("Alarm", fields{"text": fmt.Sprintf("%s-%d lost its sequence", topic, partition)})
	})}
	switch opts.Plant {
	case "acks-1":
		more = append(more, kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()))
	case "no-idempotence":
		more = append(more, kgo.DisableIdempotentWrite())
	}
	client := connect(more...)
	defer client.Close()
	var failed atomic.Bool
	for running.Err() == nil {
		for range 1 + random.IntN(3) {
			send(client, opts.Topics[0], "", "", &failed)
		}
		time.Sleep(150 * time.Millisecond)
	}
	must(client.Flush(context.Background()))
}

func transactional() []kgo.Opt {
	return []kgo.Opt{kgo.TransactionalID(opts.Name), kgo.TransactionTimeout(transactionTimeout)}
}

// ender ends a transaction, and tells whether it committed.
type ender func(context.Context, kgo.TransactionEndTry) (bool, error)

// transaction writes one record for each source, and then commits or aborts. After an error the
// client is of no more use.
func transaction(client *kgo.Client, topic string, sources []string, end ender) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), transactionPatience)
	defer cancel()
	txn, outcome := unique(), "aborted"
	defer func() { emit("End", fields{"txn": txn, "outcome": outcome}) }()
	var failed atomic.Bool
	for _, source := range sources {
		send(client, topic, txn, source, &failed)
	}
	// Before an abort too, or it would leave nothing in the log to hide.
	if err := client.Flush(ctx); err != nil {
		return outcome, err
	}
	commit := !failed.Load() && random.IntN(4) > 0
	committed, err := end(ctx, kgo.TransactionEndTry(commit))
	if commit && err != nil {
		outcome = "unknown"
	} else if committed {
		outcome = "committed"
	}
	return outcome, err
}

func transact(running context.Context) {
	client := connect(transactional()...)
	defer client.Close()
	end := func(ctx context.Context, commit kgo.TransactionEndTry) (bool, error) {
		err := client.EndTransaction(ctx, commit)
		return bool(commit) && err == nil, err
	}
	for running.Err() == nil {
		time.Sleep(250 * time.Millisecond)
		err := client.BeginTransaction()
		if err == nil {
			_, err = transaction(client, opts.Topics[0], make([]string, 2+random.IntN(3)), end)
		}
		if err != nil {
			log.Printf("starting afresh: %v", err)
			return
		}
	}
}

// copyRecords writes a record to the second topic for each that it reads from the first, in the
// transaction that commits its offset.
func copyRecords(running context.Context) {
	session, err := kgo.NewGroupTransactSession(config(append(membership(), transactional()...)...)...)
	must(err)
	defer session.Close()
	for running.Err() == nil {
		time.Sleep(250 * time.Millisecond)
		var sources []string
		next := map[int32]int64{}
		for _, record := range poll(session.PollRecords) {
			sources = append(sources, string(record.Value))
			next[record.Partition] = record.Offset + 1
		}
		if len(sources) == 0 {
			continue
		}
		began := now()
		if err = session.Begin(); err == nil {
			var outcome string
			outcome, err = transaction(session.Client(), opts.Topics[1], sources, session.End)
			for partition, offset := range next {
				emitCommit(partition, offset, began, outcome)
			}
		}
		if err != nil {
			log.Printf("starting afresh: %v", err)
			return
		}
	}
}
