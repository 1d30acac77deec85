package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/scram"
)

var kafkaGoBalancers = map[string][]kafka.GroupBalancer{
	"range":      {kafka.RangeGroupBalancer{}},
	"roundrobin": {kafka.RoundRobinGroupBalancer{}},
}

func kafkaGoDialer(opts options) (dialer *kafka.Dialer, err error) {
	dialer = &kafka.Dialer{ClientID: opts.ClientID}
	if login := opts.Login; login != nil {
		algorithm := scram.SHA512
		if login.Mechanism == scramSHA256 {
			algorithm = scram.SHA256
		}
		dialer.TLS = login.tlsConfig()
		dialer.SASLMechanism, err = scram.Mechanism(algorithm, login.User, login.Password)
	}
	return dialer, err
}

func kafkaGoProduce(opts options) error {
	dialer, err := kafkaGoDialer(opts)
	if err != nil {
		return err
	}
	writer := &kafka.Writer{
		Addr:      kafka.TCP(opts.seeds()...),
		Transport: &kafka.Transport{ClientID: opts.ClientID, TLS: dialer.TLS, SASL: dialer.SASLMechanism},
		Topic:     opts.Topic,
		// A message may not name its partition, so the choice travels in WriterData.
		Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int {
			return m.WriterData.(int)
		}),
		RequiredAcks:    kafka.RequireAll,
		BatchTimeout:    5 * time.Millisecond,
		MaxAttempts:     retries,
		WriteBackoffMax: retryBackoff,
	}
	if err := writer.Compression.UnmarshalText([]byte(opts.Codec)); err != nil {
		return err
	}
	defer writer.Close()
	return forEachBurst(func(burst []record) error {
		var messages []kafka.Message
		for _, r := range burst {
			m := kafka.Message{WriterData: int(r.Partition), Key: []byte(r.Key), Value: []byte(r.Value)}
			for name, value := range r.Headers {
				m.Headers = append(m.Headers, kafka.Header{Key: name, Value: []byte(value)})
			}
			messages = append(messages, m)
		}
		return writer.WriteMessages(context.Background(), messages...)
	})
}

func kafkaGoConsume(opts options) error {
	dialer, err := kafkaGoDialer(opts)
	if err != nil {
		return err
	}
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:           opts.seeds(),
		Dialer:            dialer,
		Topic:             opts.Topic,
		GroupID:           opts.Group,
		GroupBalancers:    kafkaGoBalancers[opts.Assignor],
		SessionTimeout:    opts.sessionTimeout(),
		HeartbeatInterval: opts.interval(),
		CommitInterval:    opts.interval(),
		// The reader keeps a quarter of MaxWait for the answer, and reconnects when that is missed.
		MaxWait:          4 * opts.interval(),
		JoinGroupBackoff: retryBackoff,
	})
	for ctx := untilEndOfInput(); ; {
		m, err := reader.ReadMessage(ctx)
		if errors.Is(err, context.Canceled) {
			return reader.Close()
		}
		if err != nil {
			log.Print(err) // The reader reconnects by itself.
			continue
		}
		headers := map[string]string{}
		for _, header := range m.Headers {
			headers[header.Key] = string(header.Value)
		}
		emitRecord(m.Topic, m.Offset, record{int32(m.Partition), string(m.Key), string(m.Value), headers})
	}
}
