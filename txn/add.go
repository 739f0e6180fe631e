package txn

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// Add puts partitions in p's transaction, which it begins if none is open.
func (c *Coordinator) Add(now time.Time, id string, p Producer, partitions []Partition, version Protocol) error {
	missing, err := c.Missing(now, id, p, partitions)
	if err != nil {
		return err
	}
	t := c.transactions[id]
	if t.state == kmsg.TransactionStateOngoing && len(missing) == 0 {
		return nil
	}
	if t.partitions = asSet(append(missing, t.partitions...)); len(t.partitions) > maxPartitions {
		return protocol.Errorf(kerr.InvalidRequest, "A transaction can write to at most %d partitions.", maxPartitions)
	}
	if t.state != kmsg.TransactionStateOngoing {
		if err := c.begin(&t); err != nil {
			return err
		}
	}
	t.protocol = version
	c.store(t)
	return nil
}

// begin reserves the next producer id when the epochs are about to run out, as a timeout could not ask for one.
func (c *Coordinator) begin(t *transaction) (err error) {
	t.state, t.startedMs, t.lastEpoch = kmsg.TransactionStateOngoing, c.now.UnixMilli(), noEpoch
	if t.producer.Epoch >= lastUsableEpoch {
		t.nextID, err = c.takeSpareID()
	}
	return err
}

// Missing returns those of partitions that are not in an open transaction of p.
func (c *Coordinator) Missing(now time.Time, id string, p Producer, partitions []Partition) (missing []Partition, _ error) {
	t, err := c.identify(now, id, p)
	if err != nil {
		return nil, err
	}
	if t.isEnding() {
		return nil, kerr.ConcurrentTransactions
	}
	for _, partition := range partitions {
		if _, added := slices.BinarySearchFunc(t.partitions, partition, comparePartitions); !added {
			missing = append(missing, partition)
		}
	}
	return missing, nil
}
