package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/manifest"
	"github.com/sillage-io/sillage/stream/internal/member"
	"github.com/sillage-io/sillage/stream/internal/store"
)

const (
	// stopPatience is how long a cancelled worker tries to commit, and leavePatience how long to tidy up afterwards.
	stopPatience  = 10 * time.Second
	leavePatience = 5 * time.Second

	// startAttempts is how often Start tries, when the cluster answers but is not ready.
	startAttempts = 8

	firstRetryDelay = 100 * time.Millisecond
	maxRetryDelay   = 5 * time.Second
	standbyInterval = 500 * time.Millisecond
)

// clusterWorker is one of the processes that share a job. It runs one session after another: any failure that may pass ends
// the session, and the next starts from the last commit.
type clusterWorker struct {
	*monitor
	config Config
	// id is the worker's transactional id, and its client id in the group.
	id     string
	conn   *kafka.Conn
	folder *store.Folder
	log    *manifest.Log
	member *member.Member
	wake   alarm
	// prepared is the deployment that Start found, until the first session takes it.
	prepared *deployment
}

func idPrefix(job string) string { return job + ".worker." }

// Start returns a worker once the pipeline is known to fit its job.
func Start(ctx context.Context, config Config) (Runner, error) {
	w := &clusterWorker{monitor: newMonitor(config.Plan), config: config, id: idPrefix(config.Job) + strings.ToLower(rand.Text()[:16]), wake: newAlarm()}
	var err error
	if w.conn, err = kafka.Dial(ctx, config.Client, w.id); err != nil {
		return nil, err
	}
	w.log = manifest.NewLog(w.conn, config.Job)
	w.member = member.New(w.conn, config.Job, config.SessionTimeout, w.wake.ring)
	w.folder, err = store.Open(store.Config{Dir: config.StateDir, Worker: w.id, CacheBytes: config.CacheBytes / 2, Logger: config.Logger})
	if err != nil {
		w.conn.Close()
		return nil, err
	}
	for failures := 1; ; failures++ {
		err = w.prepare(ctx)
		if !kafka.Passes(err) || failures == startAttempts || kafka.Sleep(ctx, kafka.Backoff(failures)) != nil {
			break
		}
	}
	if err != nil {
		w.conn.Close()
		return nil, errors.Join(err, w.folder.Close())
	}
	return w, nil
}

func (w *clusterWorker) prepare(ctx context.Context) (err error) {
	if err := w.evictPredecessor(ctx); err != nil {
		return err
	}
	w.prepared, err = w.deploy(ctx)
	switch {
	case errors.Is(err, errOtherVersion):
		w.setState(stateWaiting, err)
		return nil
	case err == nil && w.log.Finished():
		return fmt.Errorf("job %s: %w; reset it to run it again", w.config.Job, ErrFinished)
	}
	return err
}

// evictPredecessor spares the group the session timeout of a worker that was killed, and is now started again.
func (w *clusterWorker) evictPredecessor(ctx context.Context) error {
	if w.folder.Predecessor == "" {
		return nil
	}
	roster, err := member.Roster(ctx, w.conn, w.config.Job)
	for _, id := range roster[w.folder.Predecessor] {
		err = errors.Join(err, member.Remove(ctx, w.conn, w.config.Job, id))
	}
	return err
}

// Run implements Runner.
func (w *clusterWorker) Run(ctx context.Context) error {
	lasting, release := outlast(ctx)
	defer release()
	err := w.runSessions(ctx, lasting)
	if err != nil && w.folder.Damaged() {
		err = fmt.Errorf("the local state was damaged and has been removed; the next start restores it: %w", err)
	}
	brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavePatience)
	defer cancel()
	if err := w.member.Leave(brief); err != nil {
		w.config.Logger.Warn("the other workers will take over after the session timeout", "error", err)
	}
	w.conn.Close()
	if closeErr := w.folder.Close(); closeErr != nil {
		err = errors.Join(err, closeErr)
	}
	return w.conclude(err, w.log.Finished(), w.config.stopped(ctx))
}

// runSessions returns nil when the job has finished or ctx has ended.
func (w *clusterWorker) runSessions(ctx, lasting context.Context) error {
	for delay := firstRetryDelay; ; {
		began := time.Now()
		err := w.runSession(ctx, lasting)
		if time.Since(began) > 2*maxRetryDelay {
			delay = firstRetryDelay
		}
		wait := firstRetryDelay
		switch {
		case err == nil, ctx.Err() != nil && errors.Is(err, ctx.Err()):
			return nil
		case errors.Is(err, errOtherVersion):
			if wait = standbyInterval; w.setState(stateWaiting, err) {
				w.config.Logger.Info("waiting for the workers with another version of the pipeline to stop")
			}
		case errors.Is(err, errOutdated):
			w.config.Logger.Info("starting again from the last commit", "reason", err)
		case kafka.Passes(err), errors.Is(err, flow.ErrUnavailable):
			w.setState(stateRetrying, err)
			w.config.Logger.Warn("going back to the last commit", "error", err, "wait", delay)
			wait, delay = delay, min(2*delay, maxRetryDelay)
		default:
			return err
		}
		if kafka.Sleep(ctx, wait) != nil {
			return nil
		}
	}
}

func (w *clusterWorker) runSession(ctx, lasting context.Context) (err error) {
	d := w.prepared
	if w.prepared = nil; d == nil {
		if d, err = w.deploy(ctx); err != nil {
			return err
		}
	}
	s, err := newSession(ctx, lasting, w, d)
	if err != nil {
		return err
	}
	err = s.run(ctx)
	s.close(err == nil)
	return err
}
