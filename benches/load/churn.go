package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	churners = 4
	// Each churner begins a round this often, unless the last took longer.
	roundPeriod  = 2 * time.Second
	roundRecords = 300
	// A topic lasts long enough for a link to copy it.
	topicRounds = 3
	// A server remembers a transactional id for a week, so a few are used again and again.
	transactionalIDs = 5
)

// churn has topics, groups and clients come and go, beside a steady stream into -topic.
func churn() sample {
	ctx, stop := context.WithTimeout(context.Background(), *duration)
	defer stop()
	var running sync.WaitGroup
	var rounds, streamed atomic.Int64
	running.Go(func() {
		ticks := time.Tick(time.Millisecond)
		produceWhile(newEagerClient(), func(int) bool { <-ticks; return ctx.Err() == nil }, &streamed)
	})
	for churner := range churners {
		running.Go(func() {
			for round, ticks := 0, time.Tick(roundPeriod); ctx.Err() == nil; round++ {
				liveAndDie(churner, round)
				rounds.Add(1)
				<-ticks
			}
		})
	}
	running.Wait()
	return sample{"rounds": float64(rounds.Load()), "streamed": float64(streamed.Load())}
}

// liveAndDie makes a topic, writes it, has a new group read it, and deletes an older one. Rounds
// differ in the group's protocol, in whether they use a transaction, and in whether they delete the group.
func liveAndDie(churner, round int) {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	name, isTransactional := numbered(round*churners+churner), round&1 != 0
	config := []kgo.Opt{kgo.ClientID(name), kgo.DefaultProduceTopic(name), kgo.UnknownTopicRetries(-1)}
	if isTransactional {
		config = append(config, kgo.TransactionalID(fmt.Sprint(churner, "-", round%transactionalIDs)))
	}
	writer := newEagerClient(config...)
	defer writer.Close()
	createTopic(writer, name)
	records := make([]*kgo.Record, roundRecords)
	for index := range records {
		records[index] = &kgo.Record{Partition: partitionOf(index), Value: make([]byte, smallRecordBytes)}
	}
	if isTransactional {
		must(writer.BeginTransaction())
	}
	must(writer.ProduceSync(ctx, records...).FirstErr())
	if isTransactional {
		must(writer.EndTransaction(ctx, kgo.TryCommit))
	}

	reader := newMember(name, name, round&2 != 0, kgo.ClientID(name),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	for read := 0; read != roundRecords; {
		fetches := reader.PollFetches(ctx)
		must(fetches.Err())
		if read += fetches.NumRecords(); read > roundRecords {
			log.Fatalf("%s has more records than were written", name)
		}
	}
	must(reader.CommitUncommittedOffsets(ctx))
	reader.Close()

	if round&4 != 0 {
		answer, err := (&kmsg.DeleteGroupsRequest{Groups: []string{name}}).RequestWith(ctx, writer)
		must(err)
		succeeded(answer.Groups[0].ErrorCode)
	}
	if round < topicRounds {
		return
	}
	deletion := kmsg.NewPtrDeleteTopicsRequest()
	deletion.Topics = []kmsg.DeleteTopicsRequestTopic{
		{Topic: new(numbered((round-topicRounds)*churners + churner))},
	}
	answer, err := deletion.RequestWith(ctx, writer)
	must(err)
	succeeded(answer.Topics[0].ErrorCode)
}
