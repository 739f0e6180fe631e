package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/member"
	"github.com/sillage-io/sillage/stream/internal/store"
)

// localStateTrusted is how old local state may be and still be brought up to date. Compaction may have removed the
// deletions that an older one lacks.
const localStateTrusted = tombstoneRetention / 2

// errOutdated says that the job's manifest, or a source's partitions, have changed.
var errOutdated = errors.New("the job has changed")

// restoration brings tasks up to their changelogs, while the worker's others go on.
type restoration struct {
	cancel context.CancelFunc
	done   chan struct{}
	tasks  []*task
	err    error
}

func (s *session) startRestoring(ctx context.Context, ids []member.Task) *restoration {
	ctx, cancel := context.WithCancel(ctx)
	r := &restoration{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer s.wake.ring()
		defer close(r.done)
		r.tasks, r.err = s.restore(ctx, ids)
	}()
	return r
}

func (r *restoration) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// stop keeps in the folder what has been restored.
func (r *restoration) stop() {
	r.cancel()
	<-r.done
}

func (d *deployment) stateID(task member.Task) store.ID {
	return store.ID{Topic: d.Topics[task.Topic].ID, Partition: task.Index}
}

func (s *session) restore(ctx context.Context, ids []member.Task) ([]*task, error) {
	began := time.Now()
	// A span ends past any transaction that an earlier owner has open, so reading all of it waits for the outcome.
	spans, err := s.conn.Spans(ctx, ids)
	if err != nil {
		return nil, err
	}
	var tasks []*task
	behind, offsets := map[kafka.Partition]*store.State{}, map[kafka.Partition]int64{}
	for _, id := range ids {
		state, err := s.folder.State(s.stateID(id))
		if err != nil {
			return nil, err
		}
		span := spans[id]
		offset, savedAt := state.Checkpoint()
		missedChanges := offset+1 < span.End // the last commit's marker is none
		if offset > 0 && (offset < span.Start || offset > span.End || missedChanges && began.Sub(savedAt) > localStateTrusted) {
			if offset, err = 0, state.Clear(); err != nil {
				return nil, err
			}
		}
		if offset = max(offset, span.Start); offset < span.End {
			behind[id], offsets[id] = state, offset
		}
		tasks = append(tasks, &task{id: id, stage: s.stages[id.Topic], state: state, bookmarks: map[*flow.Node]bookmark{}})
	}
	replayed, err := s.replay(ctx, behind, offsets, spans)
	if err != nil {
		return nil, err
	}
	s.config.Logger.Info("restored tasks", "tasks", len(tasks), "records", replayed, "took", time.Since(began))
	return tasks, s.findInputs(ctx, tasks)
}

// replay applies changelogs to the states that are behind them, and returns the number of records.
func (s *session) replay(ctx context.Context, behind map[kafka.Partition]*store.State, offsets map[kafka.Partition]int64, spans map[kafka.Partition]kafka.Span) (int64, error) {
	if len(behind) == 0 {
		return 0, nil
	}
	reader, err := s.conn.Read(offsets, s.config.fetchBytes())
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	var replayed int64
	for len(behind) > 0 {
		var update kafka.Update
		select {
		case update = <-reader.Updates:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		if update.Err != nil {
			return 0, update.Err
		}
		for _, batch := range update.Batches {
			state := behind[batch.Partition]
			if state == nil || batch.From > offsets[batch.Partition] || batch.Next <= offsets[batch.Partition] {
				continue
			}
			for _, record := range batch.Records {
				state.Apply(record.Key, record.Value)
			}
			if err := state.Save(batch.Next, time.Now()); err != nil {
				return 0, err
			}
			replayed += int64(len(batch.Records))
			s.addRestored(len(batch.Records))
			if offsets[batch.Partition] = batch.Next; batch.Next >= spans[batch.Partition].End {
				delete(behind, batch.Partition)
			}
		}
	}
	return replayed, nil
}

// findInputs sets the tasks' bookmarks.
func (s *session) findInputs(ctx context.Context, tasks []*task) (err error) {
	var wants []wanted
	var assign []func(bookmark)
	for _, t := range tasks {
		if t.deployed, err = t.readInt(deployedKey); err != nil {
			return err
		}
		if t.deployed > s.Deployed {
			return fmt.Errorf("%w: a later version has run %v", errOutdated, t.id)
		}
		for _, node := range t.stage.Sources {
			partition, exists := s.input(node, t.id.Index)
			if !exists {
				continue
			}
			want := wanted{partition: partition, source: node.Source, resume: -1, stop: endless}
			if s.Steps[node.StateName()].Since <= t.deployed {
				if want.resume, err = t.readInt(flow.Prefix(node, offsetCollection)); err != nil {
					return err
				}
			}
			if s.Bounded && node.Source != nil {
				want.stop = s.Sources[partition.Topic].Ends[partition.Index]
			}
			wants, assign = append(wants, want), append(assign, func(b bookmark) { t.bookmarks[node] = b })
		}
	}
	bookmarks, err := findBookmarks(ctx, s.conn, wants, s.StartMillis)
	for i, found := range bookmarks {
		assign[i](found)
	}
	return err
}
