package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sillage-io/sillage/internal/inspect"
)

// partitionTransaction is a transaction that is open in one partition.
type partitionTransaction struct {
	Partition   int32 `json:"partition"`
	FirstOffset int64 `json:"first_offset"`
	ProducerID  int64 `json:"producer_id"`
	// ID is null when no coordinator is going to end the transaction.
	ID *string `json:"id"`

	producer kadm.DescribedProducer
}

// openTransactions looks in the partitions before and after it asks the coordinators, so that a
// transaction which ends or begins meanwhile does not pass for a hanging one.
func (c *client) openTransactions(ctx context.Context, topic string, partitions []int32) ([]partitionTransaction, error) {
	before, err := c.transactionStarts(ctx, topic, partitions)
	if err != nil || len(before) == 0 {
		return before, err
	}
	var producerIDs []int64
	for _, open := range before {
		producerIDs = append(producerIDs, open.ProducerID)
	}
	coordinated, err := c.transactions(ctx, producerIDs, openStates)
	if err != nil {
		return nil, err
	}
	after, err := c.transactionStarts(ctx, topic, partitions)
	still := slices.DeleteFunc(after, func(open partitionTransaction) bool {
		return !slices.ContainsFunc(before, func(seen partitionTransaction) bool {
			return seen.Partition == open.Partition && seen.FirstOffset == open.FirstOffset
		})
	})
	for i, open := range still {
		for _, t := range coordinated {
			if t.ProducerID == open.ProducerID && t.Topics.Lookup(topic, open.Partition) {
				still[i].ID = &t.TxnID
			}
		}
	}
	return still, err
}

func (c *client) transactionStarts(ctx context.Context, topic string, partitions []int32) ([]partitionTransaction, error) {
	var asked kadm.TopicsSet
	asked.Add(topic, partitions...)
	described, err := inspect.Retry(ctx, &c.Client, func() (kadm.DescribedProducersTopics, error) {
		described, err := c.Admin.DescribeProducers(ctx, asked)
		described.EachPartition(func(p kadm.DescribedProducersPartition) { err = cmp.Or(err, p.Err) })
		return described, err
	})
	if err != nil {
		return nil, fmt.Errorf("describe the producers of topic %q: %w", topic, inspect.Refusal(err, ""))
	}
	open := []partitionTransaction{}
	described.EachProducer(func(p kadm.DescribedProducer) {
		if p.CurrentTxnStartOffset >= 0 {
			open = append(open, partitionTransaction{Partition: p.Partition, FirstOffset: p.CurrentTxnStartOffset, ProducerID: p.ProducerID, producer: p})
		}
	})
	slices.SortFunc(open, func(a, b partitionTransaction) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.FirstOffset, b.FirstOffset))
	})
	return open, nil
}

func (c *client) listTopicTransactions(ctx context.Context, topic string) error {
	detail, err := c.existingTopic(ctx, topic)
	if err != nil {
		return err
	}
	found, err := c.openTransactions(ctx, topic, detail.Partitions.Numbers())
	if err != nil {
		return err
	}
	table := newTable("PARTITION", "FIRST OFFSET", "PRODUCER", "ID")
	for _, open := range found {
		table.add(open.Partition, open.FirstOffset, open.ProducerID, optional(open.ID))
	}
	if slices.ContainsFunc(found, func(open partitionTransaction) bool { return open.ID == nil }) {
		c.remark("A transaction without an ID is hanging, unless ACLs hide its id; see 'broker txn abort --help'.")
	}
	return c.result(found, table.String())
}
