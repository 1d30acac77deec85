package main

import (
	"context"
	"errors"
	"log"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// watch keeps asking for each group's committed offsets.
func watch(running context.Context) {
	var watchers sync.WaitGroup
	for group, neighbour := range opts.Neighbours {
		watchers.Go(func() {
			// These versions name topics, and one group at a time.
			versions := kversion.Stable()
			versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 8)
			versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 7)
			client := connect(kgo.MaxVersions(versions))
			defer client.Close()
			for running.Err() == nil {
				if err := look(client, group, neighbour); err != nil {
					log.Printf("looking at %s: %v", group, err)
				}
				time.Sleep(150 * time.Millisecond)
			}
		})
	}
	watchers.Wait()
}

// look first has the coordinator commit for the neighbour. A deposed coordinator may go on
// answering with old offsets, but it can commit nothing.
func look(client *kgo.Client, group, neighbour string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	find := kmsg.NewPtrFindCoordinatorRequest()
	find.CoordinatorKey = group
	found, err := find.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
		return err
	}
	coordinator, began := client.Broker(int(found.NodeID)), now()

	proof := kmsg.NewPtrOffsetCommitRequest()
	proof.Group = neighbour
	proof.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic:      opts.Topics[0],
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{kmsg.NewOffsetCommitRequestTopicPartition()},
	}}
	proven, err := proof.RequestWith(ctx, coordinator)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(proven.Topics[0].Partitions[0].ErrorCode); err != nil {
		return err
	}

	fetch := kmsg.NewPtrOffsetFetchRequest()
	fetch.Group, fetch.RequireStable = group, true
	fetch.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: opts.Topics[0]}}
	for partition := range opts.Partitions {
		fetch.Topics[0].Partitions = append(fetch.Topics[0].Partitions, partition)
	}
	fetched, err := fetch.RequestWith(ctx, coordinator)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(fetched.ErrorCode); err != nil {
		return err
	}
	for _, it := range fetched.Topics[0].Partitions {
		if it.ErrorCode == 0 {
			emit("Position", fields{
				"group": group, "partition": it.Partition, "offset": it.Offset, "began": began,
			})
		}
	}
	return nil
}

type move struct {
	Topic     string
	Partition int32
	Replicas  []int32
}

// reassign ends the process once the site has accepted every move.
func reassign(running context.Context) {
	client := connect()
	defer client.Close()
	var failure error
	for _, it := range opts.Moves {
		failure = errors.Join(failure, requestMove(running, client, it))
	}
	if failure == nil {
		os.Exit(0)
	}
	log.Printf("moving: %v", failure)
	time.Sleep(500 * time.Millisecond)
}

func requestMove(ctx context.Context, client *kgo.Client, it move) error {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.TimeoutMillis = int32(timeout.Milliseconds())
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: it.Topic,
		Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{
			{Partition: it.Partition, Replicas: it.Replicas},
		},
	}}
	answer, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return err
	}
	return kerr.ErrorForCode(answer.Topics[0].Partitions[0].ErrorCode)
}
