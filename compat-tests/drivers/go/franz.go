package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var franzCodecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func franzClient(opts options, config ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(config,
		kgo.SeedBrokers(opts.seeds()...),
		kgo.ClientID(opts.ClientID),
		kgo.MetadataMinAge(retryBackoff),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
	)...)
}

func franzProduce(opts options) error {
	client, err := franzClient(opts,
		kgo.DefaultProduceTopic(opts.Topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(franzCodecs[opts.Codec]),
		kgo.StopProducerOnDataLossDetected(),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	return forEachBurst(func(burst []record) error {
		var records []*kgo.Record
		for _, r := range burst {
			out := &kgo.Record{Partition: r.Partition, Key: []byte(r.Key), Value: []byte(r.Value)}
			for name, value := range r.Headers {
				out.Headers = append(out.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
			}
			records = append(records, out)
		}
		return client.ProduceSync(context.Background(), records...).FirstErr()
	})
}

func franzGroupConfig(opts options) []kgo.Opt {
	onRevoked := func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
		for _, partition := range revoked[opts.Topic] {
			emitRevoked(partition)
		}
	}
	balancer := kgo.RangeBalancer()
	if opts.Cooperative {
		balancer = kgo.CooperativeStickyBalancer()
	}
	config := []kgo.Opt{
		kgo.ConsumeTopics(opts.Topic),
		kgo.ConsumerGroup(opts.Group),
		kgo.Rack(opts.Rack),
		kgo.Balancers(balancer),
		kgo.SessionTimeout(opts.sessionTimeout()),
		kgo.HeartbeatInterval(opts.interval()),
		kgo.FetchMaxWait(opts.interval()),
		kgo.OnPartitionsRevoked(onRevoked),
		kgo.OnPartitionsLost(onRevoked),
	}
	if opts.OrderedCommits {
		config = append(config, kgo.DisableAutoCommit())
	} else {
		config = append(config, kgo.AutoCommitInterval(opts.interval()))
	}
	if opts.InstanceID != "" {
		config = append(config, kgo.InstanceID(opts.InstanceID))
	}
	return config
}

func franzConsume(opts options) error {
	client, err := franzClient(opts, franzGroupConfig(opts)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for ctx := untilEndOfInput(); ctx.Err() == nil; {
		franzPoll(ctx, client, opts.interval())
		if opts.OrderedCommits {
			if err := client.CommitUncommittedOffsets(context.Background()); err != nil {
				emitError(err)
			}
		}
	}
	return client.CommitUncommittedOffsets(context.Background())
}

func franzPoll(ctx context.Context, client *kgo.Client, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	fetches := client.PollFetches(ctx)
	// The client goes on after each of these.
	fetches.EachError(func(_ string, _ int32, err error) {
		if !errors.Is(err, ctx.Err()) {
			emitError(err)
		}
	})
	fetches.EachRecord(func(r *kgo.Record) {
		headers := map[string]string{}
		for _, header := range r.Headers {
			headers[header.Key] = string(header.Value)
		}
		emitRecord(r.Offset, record{r.Partition, string(r.Key), string(r.Value), headers})
	})
}
