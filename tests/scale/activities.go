package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	streamTopic = "stream" // bounded by retention.bytes
	ledgerTopic = "ledger" // transactional, and bounded by retention.ms
	tableTopic  = "table"  // compacted
)

func createSoakTopics(ctx context.Context, b *broker) error {
	return errors.Join(
		b.createTopic(ctx, streamTopic, 4, "segment.bytes=1048576", "retention.bytes=2097152"),
		b.createTopic(ctx, ledgerTopic, 4, "segment.ms=10000", "retention.ms=30000"),
		b.createTopic(ctx, tableTopic, 2, "cleanup.policy=compact"))
}

// activity is one kind of the soak's work. Whatever a round names is new, so that the broker has to forget it again.
type activity struct {
	name  string
	pause time.Duration
	// lasting, unless nil, are the options of a client of its own that all rounds share.
	lasting []kgo.Opt
	round   func(ctx context.Context, b *broker, client *kgo.Client, n int) error
}

var activities = []activity{
	{"produce 50 records", 200 * time.Millisecond, nil, produceToStream},
	{"consume and commit", 200 * time.Millisecond, []kgo.Opt{
		kgo.ConsumerGroup("lasting"), kgo.ConsumeTopics(streamTopic, ledgerTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}, consumeAndCommit},
	{"write and delete 50 keys", 500 * time.Millisecond, nil, updateTable},
	{"new transactional id", 500 * time.Millisecond, nil, transact},
	{"new group", 500 * time.Millisecond, nil, joinNewGroup},
	{"new topic", time.Second, nil, useNewTopic},
	{"dropped connection", 100 * time.Millisecond, nil, dropConnection},
}

// repeat runs rounds until ended closes, and at least one. It returns how many.
func (a activity) repeat(ctx context.Context, b *broker, ended <-chan struct{}) (rounds int, _ error) {
	err := b.withClient(func(client *kgo.Client) error {
		for {
			roundCtx, cancel := context.WithTimeout(ctx, patience)
			err := a.round(roundCtx, b, client, rounds)
			cancel()
			if err != nil {
				return fmt.Errorf("%s, round %d: %w", a.name, rounds, err)
			}
			rounds++
			select {
			case <-ended:
				return nil
			case <-time.After(a.pause):
			}
		}
	}, a.lasting...)
	return rounds, err
}

var kilobyte = make([]byte, 1000)

func produceKeys(ctx context.Context, client *kgo.Client, topic string, count int) error {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Key: fmt.Append(nil, i), Value: kilobyte}
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

func produceToStream(ctx context.Context, _ *broker, client *kgo.Client, _ int) error {
	return produceKeys(ctx, client, streamTopic, 50)
}

// consumeAndCommit writes a record first, so that there is one to wait for when the other activities have ended.
func consumeAndCommit(ctx context.Context, b *broker, client *kgo.Client, _ int) error {
	if err := produceKeys(ctx, b.client, streamTopic, 1); err != nil {
		return err
	}
	fetches := client.PollFetches(ctx)
	for record := range fetches.RecordsAll() {
		if string(record.Key) == abortedKey {
			return fmt.Errorf("read an aborted record at offset %d of %s-%d", record.Offset, record.Topic, record.Partition)
		}
	}
	return errors.Join(fetches.Err(), client.CommitUncommittedOffsets(ctx))
}

func updateTable(ctx context.Context, _ *broker, client *kgo.Client, n int) error {
	const keysPerRound, roundsKept = 50, 20
	var records []*kgo.Record
	for i := range keysPerRound {
		records = append(records,
			&kgo.Record{Topic: tableTopic, Key: fmt.Appendf(nil, "%d-%d", n, i), Value: kilobyte},
			&kgo.Record{Topic: tableTopic, Key: fmt.Appendf(nil, "%d-%d", n-roundsKept, i)})
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

const abortedKey = "aborted"

// transact commits one transaction, aborts the next, and leaves every tenth id with a third one open, to time out.
func transact(ctx context.Context, b *broker, _ *kgo.Client, n int) error {
	return b.withClient(func(client *kgo.Client) error {
		write := func(key string) error {
			if err := client.BeginTransaction(); err != nil {
				return err
			}
			return client.ProduceSync(ctx, &kgo.Record{Topic: ledgerTopic, Key: []byte(key), Value: kilobyte}).FirstErr()
		}
		err := errors.Join(write(fmt.Sprint(n)), client.EndTransaction(ctx, kgo.TryCommit), write(abortedKey), client.EndTransaction(ctx, kgo.TryAbort))
		if err != nil || n%10 != 0 {
			return err
		}
		return write(abortedKey)
	}, kgo.TransactionalID(fmt.Sprint("passing-", n)), kgo.TransactionTimeout(30*time.Second))
}

// joinNewGroup alternates between the two group protocols. It deletes every third group, and leaves the others to expire.
func joinNewGroup(ctx context.Context, b *broker, _ *kgo.Client, n int) error {
	group := fmt.Sprint("passing-", n)
	options := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics(streamTopic), kgo.FetchMaxBytes(1)}
	if n%2 == 0 {
		options = append(options, kgo.ServerSideBalancer(), kgo.Balancers(kgo.StickyBalancer()))
	}
	err := b.withClient(func(client *kgo.Client) error {
		return errors.Join(consumeAndCommit(ctx, b, client, n), client.LeaveGroupContext(ctx))
	}, options...)
	if err == nil && n%3 == 0 {
		_, err = b.admin.DeleteGroup(ctx, group)
	}
	return err
}

func useNewTopic(ctx context.Context, b *broker, _ *kgo.Client, n int) error {
	topic := fmt.Sprint("passing-", n)
	if err := b.createTopic(ctx, topic, 3); err != nil {
		return err
	}
	err := b.withClient(func(client *kgo.Client) error {
		if err := produceKeys(ctx, client, topic, 10); err != nil {
			return err
		}
		return client.PollFetches(ctx).Err()
	}, kgo.ConsumeTopics(topic))
	if err == nil {
		_, err = b.admin.DeleteTopic(ctx, topic)
	}
	return err
}

// dropConnection hangs up, before a request or in the middle of one.
func dropConnection(ctx context.Context, b *broker, _ *kgo.Client, n int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", b.Addr)
	if err != nil {
		return err
	}
	apiVersionsStart := []byte{0, 0, 0, 10, 0, 18, 0, 0}
	_, err = conn.Write(apiVersionsStart[:n%len(apiVersionsStart)])
	return errors.Join(err, conn.Close())
}
