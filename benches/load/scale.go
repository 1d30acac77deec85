package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Loads that make -count of something, and end once the server has them all. The caller times them.

const (
	// How many requests are under way at once.
	workers = 16
	// Long enough that a member needs no heartbeat while it is watched.
	sessionMillis = 30 * 60 * 1000
)

// held keeps connections from the garbage collector, which would close them.
var held []net.Conn

func numbered(index int) string {
	return fmt.Sprintf("%s.%d", *topic, index)
}

// share gives each number below -count to one of the workers.
func share(newWorker func() func(index int)) {
	var running sync.WaitGroup
	for first := range workers {
		running.Go(func() {
			work := newWorker()
			for index := first; index < *count; index += workers {
				work(index)
			}
		})
	}
	running.Wait()
}

func createTopic(client *kgo.Client, name string) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{
		{Topic: name, NumPartitions: int32(*partitions), ReplicationFactor: int16(*replicas)},
	}
	answer, err := request.RequestWith(context.Background(), client)
	must(err)
	succeeded(answer.Topics[0].ErrorCode)
}

// createTopics asks for one after another.
func createTopics() sample {
	client := newClient()
	for index := range *count {
		createTopic(client, numbered(index))
	}
	return sample{}
}

// writeToAll writes a record to every partition of those topics.
func writeToAll() sample {
	var records []*kgo.Record
	for index := range *count * *partitions {
		records = append(records, &kgo.Record{
			Topic: numbered(index / *partitions), Partition: partitionOf(index),
			Value: make([]byte, smallRecordBytes),
		})
	}
	client := newEagerClient(kgo.MaxBufferedRecords(len(records)), kgo.UnknownTopicRetries(-1))
	must(client.ProduceSync(context.Background(), records...).FirstErr())
	return sample{}
}

// openConnections writes a record over each.
func openConnections() sample {
	batch := plainBatch([][]byte{make([]byte, smallRecordBytes)})
	held = make([]net.Conn, *count)
	share(func() func(int) {
		return func(index int) {
			held[index] = dial()
			store(held[index], batch, index)
		}
	})
	return sample{}
}

// formGroups has one member join each group, take every partition, and commit on them.
func formGroups() sample {
	all := make([]int32, *partitions)
	for index := range all {
		all[index] = int32(index)
	}
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{*topic}}
	assignment := kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: *topic, Partitions: all}},
	}
	share(func() func(int) {
		conn := dial()
		return func(index int) {
			joined := call[*kmsg.JoinGroupResponse](conn, &kmsg.JoinGroupRequest{
				Version: 3, Group: numbered(index), ProtocolType: "consumer",
				SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: sessionMillis,
				Protocols: []kmsg.JoinGroupRequestProtocol{
					{Name: "range", Metadata: subscription.AppendTo(nil)},
				},
			})
			succeeded(joined.ErrorCode)
			succeeded(call[*kmsg.SyncGroupResponse](conn, &kmsg.SyncGroupRequest{
				Version: 3, Group: numbered(index), Generation: joined.Generation, MemberID: joined.MemberID,
				GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
					{MemberID: joined.MemberID, MemberAssignment: assignment.AppendTo(nil)},
				},
			}).ErrorCode)
			commits := kmsg.OffsetCommitRequestTopic{Topic: *topic}
			for _, partition := range all {
				commits.Partitions = append(commits.Partitions,
					kmsg.OffsetCommitRequestTopicPartition{Partition: partition, Offset: int64(index)})
			}
			committed := call[*kmsg.OffsetCommitResponse](conn, &kmsg.OffsetCommitRequest{
				Version: 5, Group: numbered(index), Generation: joined.Generation, MemberID: joined.MemberID,
				Topics: []kmsg.OffsetCommitRequestTopic{commits},
			})
			succeeded(committed.Topics[0].Partitions[0].ErrorCode)
		}
	})
	return sample{}
}

// readCommits finds what formGroups committed.
func readCommits() sample {
	share(func() func(int) {
		conn := dial()
		return func(index int) {
			request := &kmsg.OffsetFetchRequest{Version: 5, Group: numbered(index)}
			answer := call[*kmsg.OffsetFetchResponse](conn, request)
			for answer.ErrorCode == kerr.CoordinatorLoadInProgress.Code {
				time.Sleep(time.Millisecond)
				answer = call[*kmsg.OffsetFetchResponse](conn, request)
			}
			succeeded(answer.ErrorCode)
			if found := answer.Topics[0].Partitions[0].Offset; found != int64(index) {
				log.Fatalf("group %d has committed %d", index, found)
			}
		}
	})
	return sample{}
}

// joinGroup starts real clients in one group, and waits until each has its even share.
func joinGroup() sample {
	var lock sync.Mutex
	shares := map[int]int{}
	for member := range *count {
		note := func(sign int) func(context.Context, *kgo.Client, map[string][]int32) {
			return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
				lock.Lock()
				defer lock.Unlock()
				shares[member] += sign * len(changed[*topic])
			}
		}
		newMember(*topic, *topic, *serverSide,
			kgo.OnPartitionsAssigned(note(1)), kgo.OnPartitionsRevoked(note(-1)), kgo.OnPartitionsLost(note(-1)))
	}
	isEven := func() bool {
		lock.Lock()
		defer lock.Unlock()
		sizes := slices.Collect(maps.Values(shares))
		return len(sizes) == *count && slices.Min(sizes) == *partitions / *count &&
			slices.Max(sizes) == slices.Min(sizes)
	}
	for !isEven() {
		time.Sleep(pollInterval)
	}
	return sample{}
}

func newMember(group, topic string, serverSide bool, config ...kgo.Opt) *kgo.Client {
	config = append(config, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic))
	if serverSide {
		config = append(config, kgo.ServerSideBalancer())
	}
	return newEagerClient(config...)
}

// fill writes -count records of the large row.
func fill() sample {
	produceWhile(newBulkProducer(), func(sent int) bool { return sent < *count }, new(atomic.Int64))
	return sample{}
}
