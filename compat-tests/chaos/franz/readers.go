package main

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func poll(records func(context.Context, int) kgo.Fetches) []*kgo.Record {
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	fetches := records(ctx, 200)
	fetches.EachError(func(_ string, _ int32, err error) {
		if loss := new(kgo.ErrDataLoss); errors.As(err, &loss) {
			emit("Alarm", fields{"text": err.Error()})
		} else if !errors.Is(err, context.DeadlineExceeded) {
			log.Printf("polling: %v", err)
		}
	})
	return fetches.Records()
}

func emitRead(record *kgo.Record) {
	emit("Read", fields{
		"site": opts.Site, "topic": record.Topic, "partition": record.Partition,
		"offset": record.Offset, "value": string(record.Value),
	})
}

func emitCommit(partition int32, offset int64, began float64, outcome string) {
	emit("Commit", fields{
		"group": opts.Group, "partition": partition, "offset": offset,
		"began": began, "outcome": outcome, "in_transaction": opts.Role == "copier",
	})
}

func read(running context.Context) {
	isolation := kgo.ReadCommitted()
	if opts.Plant == "read-uncommitted" {
		isolation = kgo.ReadUncommitted()
	}
	client := connect(
		kgo.ConsumeTopics(opts.Topics...), kgo.FetchIsolationLevel(isolation), kgo.Rack(opts.Rack),
	)
	defer client.Close()
	for running.Err() == nil {
		for _, record := range poll(client.PollRecords) {
			emitRead(record)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func membership() []kgo.Opt {
	more := []kgo.Opt{
		kgo.ConsumeTopics(opts.Topics[0]),
		kgo.ConsumerGroup(opts.Group),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(2 * timeout),
		kgo.RebalanceTimeout(10 * time.Second),
		kgo.HeartbeatInterval(500 * time.Millisecond),
	}
	switch opts.Assignor {
	case "range":
		return append(more, kgo.Balancers(kgo.RangeBalancer()))
	case "server":
		return append(more, kgo.ServerSideBalancer())
	}
	return append(more, kgo.Balancers(kgo.CooperativeStickyBalancer()))
}

// consume is a member of a group for a while, and then leaves, so that the group rebalances.
func consume(running context.Context) {
	var lock sync.Mutex
	next := map[int32]kgo.EpochOffset{}
	report := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			lock.Lock()
			defer lock.Unlock()
			for _, partition := range changed[opts.Topics[0]] {
				delete(next, partition)
				emit(event, fields{"group": opts.Group, "partition": partition})
			}
		}
	}
	client := connect(append(membership(),
		// So a commit begins and ends while the member holds its partitions.
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(report("Assigned")),
		kgo.OnPartitionsRevoked(report("Revoked")),
		kgo.OnPartitionsLost(report("Revoked")),
	)...)
	defer client.CloseAllowingRebalance()
	for leave := now() + 15 + 30*random.Float64(); running.Err() == nil && now() < leave; {
		records := poll(client.PollRecords)
		lock.Lock()
		for _, record := range records {
			emitRead(record)
			next[record.Partition] = kgo.EpochOffset{Epoch: record.LeaderEpoch, Offset: record.Offset + 1}
		}
		commit(client, next)
		lock.Unlock()
		client.AllowRebalance()
		time.Sleep(250 * time.Millisecond)
	}
}

func commit(client *kgo.Client, next map[int32]kgo.EpochOffset) {
	offsets := map[int32]kgo.EpochOffset{}
	for partition, it := range next {
		if opts.Plant == "rewind" && random.IntN(10) == 0 {
			it.Offset /= 2
		}
		offsets[partition] = it
	}
	if len(offsets) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*timeout)
	defer cancel()
	began, accepted := now(), map[int32]bool{}
	client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{opts.Topics[0]: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, answer *kmsg.OffsetCommitResponse, err error) {
			if err != nil {
				log.Printf("committing: %v", err)
				return
			}
			for _, topic := range answer.Topics {
				for _, it := range topic.Partitions {
					accepted[it.Partition] = it.ErrorCode == 0
				}
			}
		})
	for partition, it := range offsets {
		// Even a refusal may be the answer to a retry of what was stored.
		outcome := "unknown"
		if accepted[partition] {
			outcome = "committed"
		}
		emitCommit(partition, it.Offset, began, outcome)
	}
}
