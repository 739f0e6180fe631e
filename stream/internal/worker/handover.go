package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/member"
	"github.com/sillage-io/sillage/stream/internal/store"
)

// sweepKeys bounds a transaction that deletes the state of removed steps.
const sweepKeys = 50_000

// keepTasks brings the running tasks in line with what the group has assigned.
func (s *session) keepTasks(ctx context.Context) error {
	if s.seat == nil || s.seat.Stale() {
		if err := s.rebalance(ctx); err != nil {
			return err
		}
	}
	if s.restoring == nil || !s.restoring.ended() {
		return nil
	}
	restored := s.restoring
	s.stopRestoring()
	if restored.err != nil && !s.seat.Held() { // their next owner trims the input that this worker would resume at
		return kafka.Failed(restored.err, "restoring tasks that may have moved to another worker")
	}
	if restored.err != nil {
		return restored.err
	}
	if err := s.commit(); err != nil { // sweeping commits, and the running tasks must have no part in that
		return err
	}
	for _, t := range restored.tasks {
		if err := s.sweep(t); err != nil {
			return err
		}
	}
	for _, t := range restored.tasks {
		if err := s.open(ctx, t); err != nil {
			return err
		}
	}
	return s.settle()
}

func (s *session) stopRestoring() {
	if s.restoring != nil {
		s.restoring.stop()
		s.restoring = nil
	}
}

func (s *session) rebalance(ctx context.Context) error {
	s.stopRestoring()
	if err := s.commit(); err != nil {
		return err
	}
	s.offer(nil)
	// After a failure, the worker takes up its tasks again without troubling the others.
	seat := s.member.Seat()
	if seat == nil || seat.Stale() || seat.Revision != s.Revision {
		claims, err := s.claims(seat)
		if err != nil {
			return err
		}
		if seat, err = s.member.Join(ctx, member.Offer{Revision: s.Revision, Inputs: s.tasks(), Claims: claims}); err != nil {
			return err
		}
		s.config.Logger.Info("joined the group", "generation", seat.Generation, "tasks", len(seat.Tasks))
	}
	if seat.Revision != s.Revision {
		if err := s.member.Leave(ctx); err != nil {
			return err
		}
		return fmt.Errorf("%w: another worker has revision %d of its manifest", errOutdated, seat.Revision)
	}
	s.seat = seat
	s.keeper.wake.ring() // a worker that has left may have a transaction open
	missing := slices.Clone(seat.Tasks)
	s.running = slices.DeleteFunc(s.running, func(t *task) bool {
		i := slices.Index(missing, t.id)
		if i < 0 || !seat.Continues {
			t.close()
			return true
		}
		missing = slices.Delete(missing, i, i+1)
		return false
	})
	if len(missing) > 0 {
		s.restoring = s.startRestoring(ctx, missing)
	}
	return s.settle()
}

// claims also removes the local state that is of no more use.
func (s *session) claims(last *member.Seat) (claims member.Claims, err error) {
	if last != nil {
		claims.Running = last.Tasks
	}
	tasks := map[store.ID]member.Task{}
	for task := range s.tasks() {
		tasks[s.stateID(task)] = task
	}
	stored, err := s.folder.Prune(func(id store.ID, savedAt time.Time) bool {
		task, exists := tasks[id]
		return exists && (last == nil || slices.Contains(last.Tasks, task) || time.Since(savedAt) < localStateTrusted)
	})
	for _, id := range stored {
		claims.Stored = append(claims.Stored, tasks[id])
	}
	return claims, err
}

// sweep deletes the state of the steps that have been removed since the task last ran.
func (s *session) sweep(t *task) (err error) {
	t.writeChange = func(record *kgo.Record) { s.transactor.Write(s.lasting, record) }
	for from := []byte{}; from != nil && t.deployed != s.Deployed; {
		if from, err = t.sweep(s.deployment, from, sweepKeys); err != nil {
			return err
		}
		if err := s.commitChanges([]*task{t}); err != nil {
			return err
		}
	}
	return nil
}

// open adds a restored task to those that run.
func (s *session) open(ctx context.Context, t *task) (err error) {
	t.engine, err = flow.NewTask(flow.Config{
		Plan: s.config.Plan, Shape: s.shape, Stage: t.stage, Partition: int(t.id.Index), Topics: s.sources,
		ShuffleTopic: s.shuffleTopic, Store: t.state, Bounded: s.Bounded, BadRecords: s.config.BadRecords,
		Write: func(record *kgo.Record) {
			if t.wrote = true; record.Partition == flow.ByKey {
				s.results.Write(s.lasting, record)
			} else {
				s.transactor.Write(s.lasting, record)
			}
		},
	}, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	s.running, t.more = append(s.running, t), true
	s.carryCounts(t.stage, int(t.id.Index), t.engine)
	for _, input := range t.engine.Inputs() {
		node := input.Step.Node
		if input.Absent {
			continue
		}
		partition, isTopic := s.input(node, t.id.Index)
		if !isTopic {
			t.inlets, t.saved = append(t.inlets, &inlet{input: input, pump: startPump(ctx, input, s.wake)}), append(t.saved, -1)
			continue
		}
		saved, err := t.readInt(flow.Prefix(node, offsetCollection))
		if err != nil {
			return err
		}
		in := newInlet(input, partition, t.bookmarks[node])
		in.lead = newLead(t.stage, node)
		t.inlets, t.saved = append(t.inlets, in), append(t.saved, saved)
	}
	return nil
}

// settle follows a change in the running tasks.
func (s *session) settle() error {
	var inlets []*inlet
	view := &view{shape: s.shape, held: s.seat.Held, states: map[taskKey]*store.State{}}
	for _, id := range s.seat.Tasks {
		view.states[taskKey{s.stages[id.Topic], int(id.Index)}] = nil
	}
	var engines []*flow.Task
	for _, t := range s.running {
		inlets, engines = append(inlets, t.inlets...), append(engines, t.engine)
		view.states[taskKey{t.stage, int(t.id.Index)}] = t.state
	}
	shareCache(engines, s.config.CacheBytes/2)
	s.offer(view)
	s.publish()
	if s.restoring != nil {
		s.setState(stateRestoring, nil)
	} else {
		s.setState(stateRunning, nil)
	}
	return s.intake.set(inlets)
}

// shareCache divides the memory for decoded state among the tasks that have keys to keep.
func shareCache(tasks []*flow.Task, bytes int) {
	const bookkeepingBytes = 64 << 10
	var keyed []*flow.Task
	for _, t := range tasks {
		t.SetCacheBytes(bookkeepingBytes)
		if slices.ContainsFunc(t.Steps(), func(step *flow.Step) bool { return step.Node.Stateful }) {
			keyed = append(keyed, t)
		}
	}
	for _, t := range keyed {
		t.SetCacheBytes(max(bytes/len(keyed), bookkeepingBytes))
	}
}
