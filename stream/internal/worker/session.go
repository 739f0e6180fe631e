package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/member"
)

// transactionMargin is how long a transaction may last beyond the commit interval.
const transactionMargin = 30 * time.Second

// session is a worker's time with one producer and one manifest. One goroutine runs it in rounds, each of which lets
// the tasks work side by side. All the tasks commit in one transaction.
type session struct {
	*clusterWorker
	*deployment
	// lasting outlives the run's context, for writing and committing.
	lasting    context.Context
	transactor *kafka.Transactor
	results    *kafka.Writer // the transactor's own, unless they are written at least once
	intake     *intake
	keeper     *keeper

	seat      *member.Seat
	running   []*task
	restoring *restoration
	// room is how many more bytes may be uncommitted.
	room     atomic.Int64
	commitAt time.Time
}

func newSession(ctx, lasting context.Context, w *clusterWorker, d *deployment) (s *session, err error) {
	s = &session{clusterWorker: w, deployment: d, lasting: lasting, intake: newIntake(w.conn, w.config, w.wake)}
	s.room.Store(int64(w.config.InFlightBytes))
	writing := d.writing
	writing.Linger = min(w.config.CommitInterval, tick)
	if s.transactor, err = w.conn.NewTransactor(ctx, writing, w.id, s.transactionTimeout()); err != nil {
		return nil, err
	}
	if s.results = s.transactor.Writer; w.config.AtLeastOnce {
		writing.Linger = 5 * time.Millisecond
		if s.results, err = w.conn.NewWriter(writing); err != nil {
			s.transactor.Close()
			return nil, err
		}
	}
	s.keeper = startKeeper(w, d)
	return s, nil
}

func (s *session) transactionTimeout() time.Duration {
	return s.config.CommitInterval + transactionMargin
}

// run returns nil once the job has finished, or ctx has ended and all has been committed.
func (s *session) run(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := s.keeper.failure(); err != nil {
			if errors.Is(err, errOutdated) {
				return errors.Join(err, s.commit())
			}
			return err
		}
		if err := s.keepTasks(ctx); err != nil {
			return err
		}
		patience := min(time.Until(s.commitAt), tick)
		if slices.ContainsFunc(s.running, (*task).busy) {
			patience = 0
		}
		if err := s.intake.await(ctx, patience); err != nil {
			return err
		}
		if err := s.work(); err != nil {
			return err
		}
		if s.room.Load() > 0 && time.Now().Before(s.commitAt) {
			continue
		}
		if err := s.commit(); err != nil {
			return err
		}
		if finished, err := s.checkFinished(ctx); finished || err != nil {
			return err
		}
	}
	return s.commit()
}

func (s *session) work() error {
	until := time.Now().Add(min(time.Until(s.commitAt), tick))
	err := s.eachTask((*task).busy, func(t *task) error { return t.work(until, &s.room) })
	s.intake.pace(s.remoteFloor(), time.Now())
	return err
}

// eachTask calls do for every running task. Those that are heavy share the cores.
func (s *session) eachTask(heavy func(*task) bool, do func(*task) error) error {
	var queue []*task
	for _, t := range s.running {
		if heavy(t) {
			queue = append(queue, t)
		} else if err := do(t); err != nil {
			return err
		}
	}
	var taken atomic.Int64
	drain := func() error {
		for i := int(taken.Add(1)); i <= len(queue); i = int(taken.Add(1)) {
			if err := do(queue[i-1]); err != nil {
				return err
			}
		}
		return nil
	}
	var helpers errgroup.Group
	for range min(len(queue), runtime.GOMAXPROCS(0)) - 1 {
		helpers.Go(drain)
	}
	err := drain()
	if helpersErr := helpers.Wait(); err == nil {
		err = helpersErr
	}
	return err
}

// remoteFloor is the earliest watermark that this worker has heard from other workers' tasks that are catching up.
func (s *session) remoteFloor() int64 {
	floor := flow.Ended
	for _, in := range s.intake.inlets {
		for index, mark := range in.input.Senders() {
			if !mark.Loading || mark.Idle || mark.At >= floor {
				continue
			}
			if sender := s.Steps[in.input.Step.Node.StateName()].Sender; !slices.Contains(s.seat.Tasks, member.Task{Topic: sender, Index: int32(index)}) {
				floor = mark.At
			}
		}
	}
	return floor
}

// commit makes all that the tasks have done count, and sends nothing if they have done nothing.
func (s *session) commit() error {
	began := time.Now()
	err := s.eachTask(func(t *task) bool { return t.engine.Uncommitted() > 0 }, func(t *task) error { return t.flush(s.lasting, s.Deployed) })
	if err != nil {
		return err
	}
	s.room.Store(int64(s.config.InFlightBytes))
	if err := s.commitChanges(s.running); err != nil {
		return err
	}
	s.publish()
	// A commit that takes the whole interval must leave the tasks time for more than one slice before the next.
	s.commitAt = began.Add(max(s.config.CommitInterval, time.Since(began)+s.config.CommitInterval/2))
	return nil
}

// commitChanges commits the transaction, to which only these tasks have written, and then saves their state.
func (s *session) commitChanges(tasks []*task) error {
	changed := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.lastChange == nil })
	if len(changed) == 0 {
		return nil
	}
	offsets := map[kafka.Partition]int64{}
	for _, t := range changed {
		t.addOffsets(offsets)
	}
	if len(offsets) == 0 { // the group checks its member only if there is an offset
		offsets[changed[0].id], _ = changed[0].state.Checkpoint()
	}
	ctx, cancel := context.WithTimeout(s.lasting, s.transactionTimeout())
	defer cancel()
	if err := s.results.Flush(ctx); err != nil {
		return err
	}
	// A consumer can see the results before the state is saved, and must not then look up the value before them.
	err := s.changeState(func() error {
		if err := s.transactor.Commit(ctx, s.seat.Membership, offsets); err != nil {
			return err
		}
		now := time.Now()
		for _, t := range changed {
			if err := t.save(now); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.addCommit()
	s.keeper.noteCommitted(offsets)
	return nil
}

func (s *session) publish() {
	reports := make([]TaskReport, len(s.running))
	for i, t := range s.running {
		reports[i] = reportTask(t.stage, int(t.id.Index), t.engine, t.inlets)
	}
	s.setTasks(reports)
}

// checkFinished follows a commit. It tells the other workers of the tasks that have finished, and says whether all have.
func (s *session) checkFinished(ctx context.Context) (bool, error) {
	var newly []member.Task
	all := s.restoring == nil
	for _, t := range s.running {
		if t.more || !t.engine.Finished() {
			all = false
		} else if !t.announced {
			t.announced, newly = true, append(newly, t.id)
		}
	}
	if awaitsOthers := all && (s.Bounded || len(s.Sources) == 0); len(newly) == 0 && !awaitsOthers {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.SessionTimeout)
	defer cancel()
	if len(newly) > 0 {
		if err := s.log.Finish(ctx, s.Deployed, newly); err != nil {
			return false, err
		}
	}
	latest, err := s.log.Read(ctx)
	if err == nil && latest.Revision != s.Revision {
		err = fmt.Errorf("%w: its manifest has revision %d", errOutdated, latest.Revision)
	}
	return err == nil && s.log.Finished(), err
}

// close drops the tasks. Unless the session ended cleanly, it aborts the transaction, so that readers need not wait for its timeout.
func (s *session) close(clean bool) {
	s.offer(nil)
	s.stopRestoring()
	s.keeper.stop()
	for _, t := range s.running {
		t.close()
	}
	var closing sync.WaitGroup
	closing.Go(s.intake.close)
	if s.config.AtLeastOnce {
		closing.Go(s.results.Close)
	}
	s.transactor.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.lasting), leavePatience)
	defer cancel()
	if clean {
		s.keeper.trim(ctx)
	} else if err := s.conn.Fence(ctx, s.id); err != nil {
		s.config.Logger.Debug("the transaction stays open for now", "error", err)
	}
	closing.Wait()
}
