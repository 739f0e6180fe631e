package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/member"
)

// keeper does a session's chores in the background, twice in each session timeout.
type keeper struct {
	worker     *clusterWorker
	deployment *deployment
	wake       alarm
	cancel     context.CancelFunc
	done       chan struct{}

	mu        sync.Mutex
	err       error
	untrimmed map[kafka.Partition]int64
}

func startKeeper(w *clusterWorker, d *deployment) *keeper {
	ctx, cancel := context.WithCancel(context.Background())
	k := &keeper{worker: w, deployment: d, wake: newAlarm(), cancel: cancel, done: make(chan struct{}), untrimmed: map[kafka.Partition]int64{}}
	go k.run(ctx)
	return k
}

func (k *keeper) stop() {
	k.cancel()
	<-k.done
}

// failure returns the reason to end the session, if there is one.
func (k *keeper) failure() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

func (k *keeper) run(ctx context.Context) {
	defer close(k.done)
	config := k.worker.config
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
		case <-time.After(config.SessionTimeout / 2):
		}
		brief, cancel := context.WithTimeout(ctx, config.SessionTimeout)
		if err := abortOrphans(brief, k.worker.conn, config, k.worker.id); err != nil && ctx.Err() == nil {
			config.Logger.Warn("a dead worker's transaction may stay open until its timeout", "error", err)
		}
		k.trim(brief)
		err := k.checkCurrent(brief)
		expired := brief.Err() != nil
		cancel()
		if err != nil && !expired && !kafka.Passes(err) {
			k.mu.Lock()
			k.err = err
			k.mu.Unlock()
			return
		}
	}
}

// abortOrphans aborts the open transactions of workers that are not in the group, which would otherwise hold up every
// reader of their partitions until they time out.
func abortOrphans(ctx context.Context, conn *kafka.Conn, config Config, self string) error {
	open, listErr := conn.Admin.ListTransactions(ctx, nil, []string{"Ongoing"}) // some brokers may have answered
	listErr = kafka.Failed(listErr, "listing transactions")
	maps.DeleteFunc(open, func(id string, _ kadm.ListedTransaction) bool {
		return id == self || !strings.HasPrefix(id, idPrefix(config.Job))
	})
	if len(open) == 0 {
		return listErr
	}
	// Asked second, so that it has every live worker that had begun a transaction.
	roster, err := member.Roster(ctx, conn, config.Job)
	if err != nil {
		return err
	}
	for id := range open {
		if roster[id] == nil {
			config.Logger.Info("aborting the transaction of a worker that has left", "worker", id)
			err = errors.Join(err, conn.Fence(ctx, id))
		}
	}
	return errors.Join(listErr, err)
}

func (k *keeper) checkCurrent(ctx context.Context) error {
	latest, err := k.worker.log.Read(ctx)
	if err != nil {
		return err
	}
	if latest.Revision != k.deployment.Revision {
		return fmt.Errorf("%w: its manifest has revision %d", errOutdated, latest.Revision)
	}
	topics, err := k.worker.conn.Topics(ctx, 0, k.worker.config.sourceTopics()...)
	if err != nil {
		return err
	}
	for name, source := range latest.Sources {
		if topics[name].ID != source.ID || len(topics[name].Leaders) > source.Partitions && !latest.Bounded {
			return fmt.Errorf("%w: topic %s has more partitions, or was deleted", errOutdated, name)
		}
	}
	return nil
}

func (k *keeper) noteCommitted(offsets map[kafka.Partition]int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for partition, offset := range offsets {
		if topic, own := k.deployment.Topics[partition.Topic]; own && !topic.Changelog {
			k.untrimmed[partition] = offset
		}
	}
}

// trim deletes the repartitions' records whose effects have been committed.
func (k *keeper) trim(ctx context.Context) {
	offsets := kadm.Offsets{}
	k.mu.Lock()
	for partition, offset := range k.untrimmed {
		offsets.AddOffset(partition.Topic, partition.Index, offset, -1)
	}
	k.mu.Unlock()
	responses, err := k.worker.conn.Admin.DeleteRecords(ctx, offsets)
	if err == nil {
		err = responses.Error()
	}
	if err != nil {
		if ctx.Err() == nil {
			k.worker.config.Logger.Warn("trimming the repartitions failed", "error", err)
		}
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.untrimmed, func(partition kafka.Partition, offset int64) bool {
		trimmed, asked := offsets.Lookup(partition.Topic, partition.Index)
		return asked && trimmed.At == offset
	})
}
