package main

import (
	"log"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Loads that do the same work every time: -count requests, one after another, each with one batch.

func countedBatch() []byte {
	if *batchBytes < bulkRecordBytes {
		return plainBatch([][]byte{make([]byte, *batchBytes)})
	}
	return plainBatch(jsonValues()[:*batchBytes/bulkRecordBytes])
}

func produceCounted() sample {
	conn, batch := dial(), countedBatch()
	for range *count {
		store(conn, batch, 0)
	}
	return sample{}
}

// fetchCounted reads what produceCounted wrote.
func fetchCounted() sample {
	conn, size, records := dial(), len(countedBatch()), max(1, *batchBytes/bulkRecordBytes)
	for index := range *count {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.FetchOffset, partition.PartitionMaxBytes = int64(index*records), int32(size)
		request := kmsg.NewPtrFetchRequest()
		request.Version = fetchVersion
		request.Topics = []kmsg.FetchRequestTopic{
			{Topic: *topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}},
		}
		found := call[*kmsg.FetchResponse](conn, request).Topics[0].Partitions[0]
		succeeded(found.ErrorCode)
		if len(found.RecordBatches) != size {
			log.Fatalf("a fetch gave %d bytes, and the batch has %d", len(found.RecordBatches), size)
		}
	}
	return sample{}
}
