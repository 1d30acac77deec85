package main

import (
	"log"
	"time"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

var saramaStrategies = map[string]sarama.BalanceStrategy{
	"range":              sarama.NewBalanceStrategyRange(),
	"roundrobin":         sarama.NewBalanceStrategyRoundRobin(),
	"sticky":             sarama.NewBalanceStrategySticky(),
	"cooperative-sticky": sarama.NewBalanceStrategyCooperativeSticky(),
}

func saramaConfig(opts options) *sarama.Config {
	config := sarama.NewConfig()
	config.ClientID = opts.ClientID
	config.Metadata.Retry.Backoff = retryBackoff
	if login := opts.Login; login != nil {
		config.Net.TLS.Enable = true
		config.Net.TLS.Config = login.tlsConfig()
		config.Net.SASL.Enable = true
		config.Net.SASL.Mechanism = sarama.SASLMechanism(login.Mechanism)
		config.Net.SASL.User = login.User
		config.Net.SASL.Password = login.Password
		config.Net.SASL.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient {
			if login.Mechanism == scramSHA256 {
				return &saramaScram{hash: scram.SHA256}
			}
			return &saramaScram{hash: scram.SHA512}
		}
	}
	return config
}

// Sarama leaves SCRAM itself to the application.
type saramaScram struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (s *saramaScram) Begin(user, password, authorizationID string) error {
	client, err := s.hash.NewClient(user, password, authorizationID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

func saramaProducerConfig(opts options) *sarama.Config {
	config := saramaConfig(opts)
	config.Net.MaxOpenRequests = 1 // Sarama's condition for idempotence.
	config.Metadata.Retry.Max = retries
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	config.Producer.Retry.Max = retries
	config.Producer.Retry.Backoff = retryBackoff
	return config
}

func saramaProduce(opts options) error {
	config := saramaProducerConfig(opts)
	if err := config.Producer.Compression.UnmarshalText([]byte(opts.Codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer(opts.seeds(), config)
	if err != nil {
		return err
	}
	defer producer.Close()
	return forEachBurst(func(burst []record) error {
		var messages []*sarama.ProducerMessage
		for _, r := range burst {
			messages = append(messages, saramaMessage(opts.Topic, r))
		}
		return producer.SendMessages(messages)
	})
}

func saramaMessage(topic string, r record) *sarama.ProducerMessage {
	message := &sarama.ProducerMessage{
		Topic:     topic,
		Partition: r.Partition,
		Key:       sarama.StringEncoder(r.Key),
		Value:     sarama.StringEncoder(r.Value),
	}
	for name, value := range r.Headers {
		header := sarama.RecordHeader{Key: []byte(name), Value: []byte(value)}
		message.Headers = append(message.Headers, header)
	}
	return message
}

func saramaConsume(opts options) error {
	config := saramaConfig(opts)
	config.RackID = opts.Rack
	config.Consumer.MaxWaitTime = opts.interval()
	config.Consumer.Retry.Backoff = retryBackoff
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = opts.interval()
	config.Consumer.Group.InstanceId = opts.InstanceID
	config.Consumer.Group.Session.Timeout = opts.sessionTimeout()
	config.Consumer.Group.Heartbeat.Interval = opts.interval()
	config.Consumer.Group.Rebalance.Retry.Backoff = retryBackoff
	if opts.Assignor != "" {
		config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{
			saramaStrategies[opts.Assignor],
		}
	}
	group, err := sarama.NewConsumerGroup(opts.seeds(), opts.Group, config)
	if err != nil {
		return err
	}
	for ctx := untilEndOfInput(); ctx.Err() == nil; {
		// Consume returns at each eager rebalance, and leaves retries to its caller.
		if err := group.Consume(ctx, []string{opts.Topic}, saramaReporter{}); err != nil {
			log.Print(err)
			time.Sleep(retryBackoff)
		}
	}
	return group.Close()
}

type saramaReporter struct{}

func (saramaReporter) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaReporter) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (saramaReporter) ConsumeClaim(
	session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim,
) error {
	emitChange("assigned", claim.Topic(), claim.Partition())
	defer emitChange("revoked", claim.Topic(), claim.Partition())
	for m := range claim.Messages() {
		headers := map[string]string{}
		for _, header := range m.Headers {
			headers[string(header.Key)] = string(header.Value)
		}
		emitRecord(m.Topic, m.Offset, record{m.Partition, string(m.Key), string(m.Value), headers})
		session.MarkMessage(m, "")
	}
	return nil
}

// Its consumer is outside the group, as one that is assigned its partitions by hand is.
func saramaTransact(opts options) error {
	config := saramaProducerConfig(opts)
	config.Producer.Transaction.ID = opts.Group
	consumer, err := sarama.NewConsumer(opts.seeds(), config)
	if err != nil {
		return err
	}
	defer consumer.Close()
	source, err := consumer.ConsumePartition(opts.Topic, 0, sarama.OffsetOldest)
	if err != nil {
		return err
	}
	defer source.Close()
	producer, err := sarama.NewSyncProducer(opts.seeds(), config)
	if err != nil {
		return err
	}
	defer producer.Close()
	var message *sarama.ConsumerMessage
	return forEachTransaction(func(commit bool) error {
		if message == nil {
			message = <-source.Messages()
		}
		if err := saramaCopy(opts, producer, message); err != nil {
			return err
		}
		if !commit {
			return producer.AbortTxn()
		}
		message = nil
		return producer.CommitTxn()
	})
}

// saramaCopy does all of a transaction but end it.
func saramaCopy(opts options, producer sarama.SyncProducer, m *sarama.ConsumerMessage) error {
	if err := producer.BeginTxn(); err != nil {
		return err
	}
	for partition := range opts.Partitions {
		copied := saramaMessage(opts.Output, record{Partition: partition, Value: string(m.Value)})
		if _, _, err := producer.SendMessage(copied); err != nil {
			return err
		}
	}
	return producer.AddMessageToTxn(m, opts.Group, nil)
}
