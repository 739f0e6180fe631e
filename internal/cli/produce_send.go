package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
)

// Records go out in rounds, each acknowledged before the next begins, so that a
// failure leaves no hole in a partition and the account of it is exact. The
// next round is read meanwhile.
const (
	roundRecords   = 16384
	roundBytes     = 4 << 20
	readAheadBytes = 2 * roundBytes
)

// readAhead holds the records that have been read and not yet sent.
type readAhead struct {
	records chan lineRecord
	room    *semaphore.Weighted
	// Set before records is closed.
	err     error
	skipped int
}

func queuedBytes(record lineRecord) int64 {
	return int64(min(recordBytes(record.Record), readAheadBytes))
}

// startReading's goroutine may outlive ctx, since a read cannot be interrupted.
func startReading(ctx context.Context, source *recordSource) *readAhead {
	ahead := &readAhead{records: make(chan lineRecord, roundRecords), room: semaphore.NewWeighted(readAheadBytes)}
	go func() {
		for {
			record, err := source.next()
			if err != nil {
				ahead.err, ahead.skipped = err, source.reader.Skipped()
				close(ahead.records)
				return
			}
			if ahead.room.Acquire(ctx, queuedBytes(record)) != nil {
				return
			}
			select {
			case ahead.records <- record:
			case <-ctx.Done():
				return
			}
		}
	}()
	return ahead
}

// nextRound waits for one record and takes what else is ready. After the last
// it returns the reader's error, which is io.EOF if all went well.
func (a *readAhead) nextRound(ctx context.Context) ([]lineRecord, error) {
	var round []lineRecord
	var size int64
	for len(round) == 0 || len(a.records) > 0 && len(round) < roundRecords && size < roundBytes {
		select {
		case record, ok := <-a.records:
			if !ok {
				return nil, a.err
			}
			round, size = append(round, record), size+queuedBytes(record)
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil, errInterrupted
		}
	}
	a.room.Release(size)
	return round, nil
}

func (c *client) send(ctx context.Context, target *produceTarget, source *recordSource, bar progress) (sent delivery, err error) {
	options := []kgo.Opt{
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(2 * roundRecords),
		kgo.ProducerBatchMaxBytes(int32(max(target.batchBytes, minBatchBytes))),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProduceRequestTimeout(c.Timeout),
		kgo.StopProducerOnDataLossDetected(),
	}
	if target.partition.set {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	producer, err := c.dial(options...)
	if err != nil {
		return sent, err
	}
	defer producer.Close()

	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	ahead := startReading(ctx, source)
	for {
		round, err := ahead.nextRound(ctx)
		if errors.Is(err, io.EOF) {
			sent.skipped = ahead.skipped
			return sent, nil
		}
		if err == nil && !target.exists {
			err = c.createTarget(ctx, target, bar)
		}
		if err == nil {
			err = sent.account(target, round, c.sendRound(ctx, producer, round))
		}
		if err != nil {
			return sent, err
		}
		bar.add(len(round))
	}
}

func (c *client) createTarget(ctx context.Context, target *produceTarget, bar progress) error {
	detail, err := c.autoCreate(ctx, target)
	if err != nil {
		return err
	}
	bar.clear()
	c.remark("Created topic %s with %s.", target.topic, plural(len(detail.Partitions), "partition"))
	_, err = selectPartitions(detail, target.partition)
	return err
}

// sendRound returns each record's outcome. It is not cut short by an
// interrupt, which would leave the outcomes unknown.
func (c *client) sendRound(ctx context.Context, producer *kgo.Client, round []lineRecord) []error {
	ctx = context.WithoutCancel(ctx)
	var mu sync.Mutex
	outcomes := make([]error, len(round))
	unanswered := fmt.Errorf("the broker did not acknowledge in time (--timeout is %v)", c.Timeout)
	for i, record := range round {
		outcomes[i] = unanswered
		producer.Produce(ctx, record.Record, func(_ *kgo.Record, err error) {
			mu.Lock()
			defer mu.Unlock()
			outcomes[i] = err
		})
	}
	// kgo's own delivery timeout counts from a record's timestamp, which
	// --time-field may put years back.
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	_ = producer.Flush(ctx) // a timeout shows in the outcomes
	mu.Lock()
	defer mu.Unlock()
	return append([]error(nil), outcomes...)
}

// refused reports whether err proves that a record was not stored.
func refused(err error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && !code.Retriable && code != kerr.UnknownServerError
}
