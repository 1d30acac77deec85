package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The Java client's retry.backoff.ms. With its own defaults, franz-go would wait for seconds
// between tries, and that would be measured in place of the servers.
const retryPause = 100 * time.Millisecond

func newEagerClient(config ...kgo.Opt) *kgo.Client {
	return newClient(append(config,
		kgo.MetadataMinAge(retryPause),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
	)...)
}

// roundsOnDemand writes one record to every partition for each line of its input, and prints an
// empty line once they are all acknowledged.
func roundsOnDemand() sample {
	client := newEagerClient()
	defer client.Close()
	rounds := 0.0
	for input := bufio.NewScanner(os.Stdin); input.Scan(); rounds++ {
		records := make([]*kgo.Record, *partitions)
		for index := range records {
			records[index] = &kgo.Record{Partition: int32(index), Value: make([]byte, smallRecordBytes)}
		}
		must(client.ProduceSync(context.Background(), records...).FirstErr())
		fmt.Println()
	}
	return sample{"rounds": rounds}
}
