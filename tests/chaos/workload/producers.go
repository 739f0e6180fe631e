package workload

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

const (
	sendInterval = 40 * time.Millisecond
	// maxUnacknowledged bounds what piles up in the streaming producer during a fault.
	maxUnacknowledged = 200
	// resendable is more batches than a partition remembers, so that some are answered and some refused.
	resendable = 7
)

// produceStream is the stock idempotent producer, with several batches in flight and retries without end.
func (a *actor) produceStream() {
	codec := pick(a, []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()})
	client := a.newClient(a.crew.ctx, kgo.StopProducerOnDataLossDetected(), kgo.ProducerBatchCompression(codec), kgo.UnknownTopicRetries(-1))
	defer client.Close()
	failures := make(chan error, 1)
	for len(failures) == 0 && a.crew.rest(sendInterval) {
		if client.BufferedProduceRecords() >= maxUnacknowledged {
			continue
		}
		for range 3 {
			a.produceWith(a.crew.ctx, client, pick(a, allPartitions), "", func(w *history.Write, err error) {
				if err == nil {
					a.succeeded(w.Began)
				} else if len(failures) == 0 { // Promises run one at a time.
					failures <- err
				}
			})
		}
	}
	if err := client.Flush(a.crew.ctx); err != nil {
		a.stalled("its last records are not acknowledged")
	} else if len(failures) > 0 {
		a.complain("an idempotent write failed: %v", <-failures)
	}
}

// produceWith sends a record through a stock client. That retries unseen, so no error proves that the record is not there.
func (a *actor) produceWith(ctx context.Context, client *kgo.Client, p history.Partition, transaction string, done func(*history.Write, error)) {
	record := a.newRecord(p)
	w := a.noteWrite(record, transaction)
	client.Produce(ctx, record, func(record *kgo.Record, err error) {
		a.settle(w, record.Offset, result{err: err, strayed: true})
		done(w, err)
	})
}

// A batch is a Produce request that can be sent any number of times.
type batch struct {
	partition history.Partition
	request   *kmsg.ProduceRequest
	writes    []*history.Write
}

func (c *caller) newBatch(s *session, p history.Partition, transaction string) batch {
	b, records := batch{partition: p}, make([]*kgo.Record, 1+c.random.IntN(3))
	for i := range records {
		records[i] = c.newRecord(p)
		b.writes = append(b.writes, c.noteWrite(records[i], transaction))
	}
	b.request = &kmsg.ProduceRequest{TransactionID: s.transactionalID, Acks: -1, TimeoutMillis: 1000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: p.Topic, TopicID: c.topicIDs[p.Topic], Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.Index, Records: s.encode(p, records)}},
	}}}
	return b
}

func (c *caller) produce(b batch) result {
	var base int64
	_, r := insist(c, toLeader(b.partition), b.request, func(response *kmsg.ProduceResponse) int16 {
		answer := response.Topics[0].Partitions[0]
		base = answer.BaseOffset
		return answer.ErrorCode
	})
	for i, w := range b.writes {
		c.settle(w, base+int64(i), r)
	}
	return r
}

// initProducer starts a session, in the name of the current one unless that is nil.
func (c *caller) initProducer(to route, transactionalID *string, timeout time.Duration, current *session) (*session, result) {
	request := &kmsg.InitProducerIDRequest{TransactionalID: transactionalID, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: -1, ProducerEpoch: -1}
	if current != nil {
		request.ProducerID, request.ProducerEpoch = current.id, current.epoch
	}
	response, r := insist(c, to, request, func(response *kmsg.InitProducerIDResponse) int16 { return response.ErrorCode })
	if r.err != nil {
		return nil, r
	}
	return newSession(transactionalID, response.ProducerID, response.ProducerEpoch), r
}

// initIdempotent returns nil if the crew is cancelled, or it is refused. Any broker would do; a leader is likely to be up.
func (c *caller) initIdempotent() *session {
	s, r := c.initProducer(toLeader(pick(c.actor, allPartitions)), nil, 0, nil)
	if isRefusal(r.err) {
		c.complain("InitProducerId: %v", r.err)
	}
	return s
}

// produceAndResend is an idempotent producer that often sends an acknowledged batch again, as if the answer had been lost.
func (a *actor) produceAndResend() {
	c := a.newCaller()
	defer c.client.Close()
	for a.crew.rest(sendInterval) {
		if s := c.initIdempotent(); s != nil {
			c.resendUntilRefused(s)
		}
	}
}

func (c *caller) resendUntilRefused(s *session) {
	sent := map[history.Partition][]batch{}
	for c.crew.rest(sendInterval) {
		p, began := pick(c.actor, allPartitions), c.now()
		// This comes first, so that after a fault the partition must know the batch from before it.
		if len(sent[p]) > 0 && c.oneIn(2) {
			c.produce(pick(c.actor, sent[p]))
		}
		b := c.newBatch(s, p, "")
		if r := c.produce(b); r.err != nil {
			if isRefusal(r.err) {
				c.complain("the next batch of producer %d for %s was refused: %v", s.id, p, r.err)
			}
			return
		}
		sent[p] = keepLast(append(sent[p], b), resendable)
		c.succeeded(began)
	}
}

func keepLast[T any](list []T, n int) []T { return list[max(0, len(list)-n):] }
