package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

var franzCodecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// Under KIP-848 the balancer stands for the server's assignor, and the client always names one.
var franzBalancers = map[string]kgo.GroupBalancer{
	"range":              kgo.RangeBalancer(),
	"roundrobin":         kgo.RoundRobinBalancer(),
	"sticky":             kgo.StickyBalancer(),
	"cooperative-sticky": kgo.CooperativeStickyBalancer(),
	"uniform":            kgo.CooperativeStickyBalancer(),
}

func franzConfig(opts options, config ...kgo.Opt) []kgo.Opt {
	if login := opts.Login; login != nil {
		auth := scram.Auth{User: login.User, Pass: login.Password}
		mechanism := auth.AsSha512Mechanism()
		if login.Mechanism == scramSHA256 {
			mechanism = auth.AsSha256Mechanism()
		}
		config = append(config, kgo.DialTLSConfig(login.tlsConfig()), kgo.SASL(mechanism))
	}
	if opts.NoTopicIDs {
		const metadata, lastWithoutIDs = 3, 9
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(metadata, lastWithoutIDs)
		config = append(config, kgo.MaxVersions(versions))
	}
	return append(config,
		kgo.SeedBrokers(opts.seeds()...),
		kgo.ClientID(opts.ClientID),
		kgo.MetadataMinAge(retryBackoff),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
	)
}

func franzProduce(opts options) error {
	client, err := kgo.NewClient(franzConfig(opts,
		kgo.DefaultProduceTopic(opts.Topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(franzCodecs[opts.Codec]),
		kgo.StopProducerOnDataLossDetected(),
	)...)
	if err != nil {
		return err
	}
	defer client.Close()
	return forEachLine(func(burst []record) error {
		var records []*kgo.Record
		for _, r := range burst {
			out := &kgo.Record{Partition: r.Partition, Key: []byte(r.Key), Value: []byte(r.Value)}
			for name, value := range r.Headers {
				out.Headers = append(out.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
			}
			records = append(records, out)
		}
		count := 0
		for _, result := range client.ProduceSync(context.Background(), records...) {
			switch {
			case result.Err == nil:
				count++
			case opts.OutliveErrors:
				index := slices.Index(records, result.Record)
				emit(map[string]any{"event": "error", "message": result.Err.Error(), "index": index})
			default:
				return result.Err
			}
		}
		emitAcked(count)
		return nil
	})
}

func franzReporter(event string) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
		for topic, partitions := range changed {
			for _, partition := range partitions {
				emitChange(event, topic, partition)
			}
		}
	}
}

func franzGroupConfig(opts options) []kgo.Opt {
	assignor := cmp.Or(opts.Assignor, "range")
	if opts.Protocol == "consumer" {
		assignor = cmp.Or(opts.Assignor, "uniform")
	}
	config := []kgo.Opt{
		kgo.ConsumeTopics(cmp.Or(opts.Pattern, opts.Topic)),
		kgo.ConsumerGroup(opts.Group),
		kgo.Rack(opts.Rack),
		kgo.Balancers(franzBalancers[assignor]),
		kgo.SessionTimeout(opts.sessionTimeout()),
		kgo.HeartbeatInterval(opts.interval()),
		kgo.FetchMaxWait(opts.interval()),
		kgo.OnPartitionsAssigned(franzReporter("assigned")),
		kgo.OnPartitionsRevoked(franzReporter("revoked")),
		kgo.OnPartitionsLost(franzReporter("revoked")),
	}
	if opts.Protocol == "consumer" {
		config = append(config, kgo.ServerSideBalancer())
	}
	if opts.Pattern != "" {
		config = append(config, kgo.ConsumeRegex())
	}
	if opts.BalanceRacks {
		config = append(config, kgo.BalanceRacks())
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
	client, err := kgo.NewClient(franzConfig(opts, franzGroupConfig(opts)...)...)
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
		emitRecord(r.Topic, r.Offset, record{r.Partition, string(r.Key), string(r.Value), headers})
	})
}

func franzTransact(opts options) error {
	config := franzConfig(opts,
		kgo.ConsumeTopics(opts.Topic),
		kgo.ConsumerGroup(opts.Group),
		kgo.TransactionalID(opts.Group),
		kgo.DefaultProduceTopic(opts.Output),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	)
	if opts.OldFlow {
		config = append(config, kgo.MaxVersions(kversion.V3_7_0()))
	}
	session, err := kgo.NewGroupTransactSession(config...)
	if err != nil {
		return err
	}
	defer session.Close()
	ctx := context.Background()
	// The session sends the offsets, and goes back after an abort.
	return forEachTransaction(func(commit bool) error {
		fetches := session.PollRecords(ctx, 1)
		if err := errors.Join(fetches.Err(), session.Begin()); err != nil {
			return err
		}
		for partition := range opts.Partitions {
			copied := &kgo.Record{Partition: partition, Value: fetches.Records()[0].Value}
			if err := session.ProduceSync(ctx, copied).FirstErr(); err != nil {
				return err
			}
		}
		committed, err := session.End(ctx, kgo.TransactionEndTry(commit))
		if err == nil && committed != commit {
			return errors.New("the session chose to abort")
		}
		return err
	})
}
