package server

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/txn"
)

// maxPutOffWrites bounds what a connection remembers in putOffWrites.
const maxPutOffWrites = 10_000

var produceVersions = writeVersions{knowsAbortable: 11, addsPartitions: 12}

// putOffWrites has the sequence numbers of the batches that a connection was told to send again.
// A partition takes any sequence from a producer that it does not know, so it would let the next
// batch in first, and then refuse the retry.
type putOffWrites map[putOffKey]int32

type putOffKey struct {
	partition partition.ID
	producer  txn.Producer
}

func producerOf(batch protocol.Batch) txn.Producer {
	return txn.Producer{ID: batch.ProducerID(), Epoch: batch.ProducerEpoch()}
}

// order returns the outcome of a write's verification, or an error if it would overtake a batch that was put off.
func (p *putOffWrites) order(write cluster.Write, verified error) error {
	key, sequence := putOffKey{write.Replica.ID(), producerOf(write.Batch)}, write.Batch.BaseSequence()
	awaited, found := (*p)[key]
	switch {
	case !found && errors.Is(verified, errUnverified):
		if *p == nil || len(*p) >= maxPutOffWrites {
			*p = putOffWrites{}
		}
		(*p)[key] = sequence
	case !found || verified != nil:
	case sequence != awaited && write.Replica.Producer(key.producer.ID).Epoch < 0:
		return protocol.Errorf(kerr.OutOfOrderSequenceNumber, "producer %d wrote sequence %d, and %d comes next", key.producer.ID, sequence, awaited)
	default:
		delete(*p, key)
	}
	return verified
}

// verifyWrites gives the transactional writes their guards, and leaves out those that it refuses.
// The connection reads no further meanwhile, which keeps its writes in order.
func (s *Server) verifyWrites(c *connection, request *kmsg.ProduceRequest, p *production, writes []cluster.Write) []cluster.Write {
	ask := verification{TransactionalID: *request.TransactionID, Protocol: produceVersions.protocol(request.Version)}
	entrances, asked := make([]entrance, len(writes)), make([]*entrance, 0, len(writes))
	for i, write := range writes {
		if !write.Batch.IsTransactional() {
			continue
		}
		if len(asked) == 0 {
			ask.Producer = producerOf(write.Batch)
		}
		topic := s.member.Image().TopicByID(write.Replica.ID().Topic)
		switch e := &entrances[i]; {
		case topic == nil:
			e.err = kerr.NotLeaderForPartition
		case producerOf(write.Batch) != ask.Producer:
			e.err = protocol.Errorf(kerr.InvalidProducerIDMapping, "The request has transactional batches of more than one producer.")
		default:
			e.partition, e.replica = txn.Partition{Topic: topic.Name, Index: write.Replica.ID().Index}, write.Replica
			asked = append(asked, e)
		}
	}
	s.enter(c.ctx, ask, asked)
	kept := 0
	for i, write := range writes {
		if err := c.putOff.order(write, entrances[i].err); err != nil {
			// Unlike the coordinator's codes, this one makes every client retry, without a new lookup.
			p.refuse(p.accepted[i].topic, p.accepted[i].answer, produceVersions.refusal(request.Version, err, kerr.NotEnoughReplicas))
			continue
		}
		switch guard := entrances[i].guard; {
		case !write.Batch.IsTransactional(): // It may have the guard of a restore.
		case guard == 0 && ask.Protocol == txn.Version2:
			write.Guard = partition.FirstGuard
		default:
			write.Guard = guard
		}
		writes[kept], p.accepted[kept] = write, p.accepted[i]
		kept++
	}
	p.accepted = p.accepted[:kept]
	return writes[:kept]
}
