package main

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"log"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Requests on bare sockets, for loads where a real client would cost more than the server.

const produceVersion, fetchVersion = 7, 11

func dial() net.Conn {
	return mustHave(net.Dial("tcp", *bootstrap))
}

func frame(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("load")).AppendRequest(nil, request, 0)
}

func send(conn net.Conn, request []byte) (open bool) {
	_, err := conn.Write(request)
	return err == nil
}

func answerSize(conn net.Conn) (size uint32, open bool) {
	err := binary.Read(conn, binary.BigEndian, &size)
	return size, err == nil
}

// call takes only versions that have no tagged fields.
func call[Answer kmsg.Response](conn net.Conn, request kmsg.Request) Answer {
	send(conn, frame(request))
	size, open := answerSize(conn)
	if !open {
		log.Fatalf("the server has hung up on %s", kmsg.NameForKey(request.Key()))
	}
	body, answer := make([]byte, size), request.ResponseKind()
	_, err := io.ReadFull(conn, body)
	must(err)
	must(answer.ReadFrom(body[4:])) // After the correlation id.
	return answer.(Answer)
}

func succeeded(code int16) {
	must(kerr.ErrorForCode(code))
}

// plainBatch has no producer id, so it can be sent again and again.
func plainBatch(values [][]byte) []byte {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(values)), LastOffsetDelta: int32(len(values) - 1),
	}
	for index, value := range values {
		record := kmsg.Record{OffsetDelta: int32(index), Value: value}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // A length of 0 takes one byte.
		batch.Records = record.AppendTo(batch.Records)
	}
	// The length counts, and the checksum covers, what follows each.
	const afterLength, afterChecksum = 12, 21
	draft := batch.AppendTo(nil)
	batch.Length = int32(len(draft) - afterLength)
	batch.CRC = int32(crc32.Checksum(draft[afterChecksum:], crc32.MakeTable(crc32.Castagnoli)))
	return batch.AppendTo(nil)
}

// produceRequest gives the batch to that many partitions.
func produceRequest(batch []byte, firstPartition, batches int) *kmsg.ProduceRequest {
	request := kmsg.NewPtrProduceRequest()
	request.Version, request.Acks, request.TimeoutMillis = produceVersion, -1, 60_000
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: *topic}}
	for index := range batches {
		partition := kmsg.ProduceRequestTopicPartition{
			Partition: partitionOf(firstPartition + index), Records: batch,
		}
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
	}
	return request
}

func store(conn net.Conn, batch []byte, partition int) {
	answer := call[*kmsg.ProduceResponse](conn, produceRequest(batch, partition, 1))
	succeeded(answer.Topics[0].Partitions[0].ErrorCode)
}
