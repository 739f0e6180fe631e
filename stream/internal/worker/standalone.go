package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/manifest"
	"github.com/sillage-io/sillage/stream/internal/store"
)

// standalone runs every task on one goroutine, and leaves nothing in the cluster but its results.
type standalone struct {
	*monitor
	config Config
	conn   *kafka.Conn
	folder *store.Folder // nil if no stage has state
	writer *kafka.Writer // nil if no topic is written
	intake *intake

	shape     flow.Shape
	sources   map[string]int
	bookmarks map[kafka.Partition]bookmark

	local  *flow.Local
	keys   []taskKey // of local.Tasks, as are the next two
	states []scratchState
	inlets [][]*inlet
}

// scratchState is a flow.Applier that gathers a flush into one batch.
type scratchState struct {
	*store.State
}

func (s scratchState) save() error {
	if !s.Unsaved() {
		return nil
	}
	return s.Save(0, time.Time{})
}

func (s scratchState) Get(key []byte) ([]byte, bool, error) {
	if err := s.save(); err != nil {
		return nil, false, err
	}
	return s.State.Get(key)
}

func (s scratchState) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if err := s.save(); err != nil {
		return err
	}
	return s.State.Scan(from, to, visit)
}

// StartStandalone returns a run with no group, transactions or internal topics.
func StartStandalone(ctx context.Context, config Config) (Runner, error) {
	s := &standalone{monitor: newMonitor(config.Plan), config: config, bookmarks: map[kafka.Partition]bookmark{}}
	if err := s.prepare(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *standalone) prepare(ctx context.Context) (err error) {
	writes := s.config.BadRecords.Topic != "" || slices.ContainsFunc(s.config.nodes(), func(node *flow.Node) bool { return len(node.Writes) > 0 })
	var now manifest.Manifest
	if writes || len(s.config.sourceTopics()) > 0 {
		if s.conn, err = kafka.Dial(ctx, s.config.Client, ""); err != nil {
			return err
		}
		if now.Sources, err = s.findSources(ctx); err != nil {
			return err
		}
	}
	if s.shape, s.sources, err = now.Shape(s.config.Plan, now); err != nil {
		return err
	}
	if writes {
		limits, err := s.config.makeSinks(ctx, s.conn, s.shape)
		if err != nil {
			return err
		}
		if s.writer, err = s.conn.NewWriter(kafka.WriterConfig{Limits: limits, Linger: 5 * time.Millisecond}); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(s.config.nodes(), func(node *flow.Node) bool { return node.Stateful }) {
		s.folder, err = store.Open(store.Config{Under: s.config.StateDir, CacheBytes: s.config.CacheBytes / 2, Logger: s.config.Logger})
	}
	return err
}

func (s *standalone) findSources(ctx context.Context) (map[string]manifest.Source, error) {
	sources, err := s.config.describeSources(ctx, s.conn)
	if err != nil {
		return nil, err
	}
	var wants []wanted
	for _, node := range s.config.nodes() {
		if node.Source == nil {
			continue
		}
		source := sources[node.Source.Topic]
		for _, partition := range partitionsOf(node.Source.Topic, source.Partitions) {
			want := wanted{partition: partition, source: node.Source, resume: -1, stop: endless}
			if s.config.Bounded {
				want.stop = source.Ends[partition.Index]
			}
			wants = append(wants, want)
		}
	}
	bookmarks, err := findBookmarks(ctx, s.conn, wants, s.config.StartMillis)
	for i, found := range bookmarks {
		s.bookmarks[wants[i].partition] = found
	}
	return sources, err
}

// Run implements Runner.
func (s *standalone) Run(ctx context.Context) error {
	lasting, release := outlast(ctx)
	defer release()
	s.intake = newIntake(s.conn, s.config, newAlarm())
	err := s.open(ctx, lasting)
	finished := false
	for err == nil && !finished && ctx.Err() == nil {
		err = s.round(ctx, lasting)
		finished = err == nil && s.local.Finished()
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = nil
	}
	if err == nil && s.writer != nil {
		err = s.writer.Flush(lasting)
	}
	if closeErr := s.close(); closeErr != nil {
		err = errors.Join(err, closeErr)
	}
	return s.conclude(err, finished, s.config.stopped(ctx))
}

func (s *standalone) open(ctx, lasting context.Context) (err error) {
	config := flow.LocalConfig{
		Plan: s.config.Plan, Topics: s.sources, Bounded: s.config.Bounded, BadRecords: s.config.BadRecords,
		Write: func(record *kgo.Record) { s.writer.Write(lasting, record) },
	}
	view := &view{shape: s.shape, states: map[taskKey]*store.State{}, held: func() bool { return true }}
	for _, stage := range s.config.Plan.Stages {
		for partition := range s.shape.Tasks[stage] {
			key := taskKey{stage, partition}
			if s.keys = append(s.keys, key); s.folder == nil {
				continue
			}
			if view.states[key], err = s.folder.State(store.ID{Partition: int32(len(s.keys))}); err != nil {
				return err
			}
			s.states = append(s.states, scratchState{view.states[key]})
		}
	}
	if made := 0; s.folder != nil {
		config.NewStore = func() flow.Applier { made++; return s.states[made-1] }
	}
	if s.local, err = flow.NewLocal(config, time.Now().UnixMilli()); err != nil {
		return err
	}
	shareCache(s.local.Tasks, s.config.CacheBytes/2)
	s.inlets = make([][]*inlet, len(s.keys))
	for i, engine := range s.local.Tasks {
		for _, input := range engine.Inputs() {
			switch node := input.Step.Node; {
			case input.Absent || node.Source == nil:
			case node.Source.Read != nil:
				s.inlets[i] = append(s.inlets[i], &inlet{input: input, pump: startPump(ctx, input, s.intake.wake)})
			default:
				partition := kafka.Partition{Topic: input.Topic, Index: int32(s.keys[i].partition)}
				in := newInlet(input, partition, s.bookmarks[partition])
				in.lead = newLead(s.keys[i].stage, node)
				s.inlets[i] = append(s.inlets[i], in)
			}
		}
	}
	s.offer(view)
	if err := s.intake.set(slices.Concat(s.inlets...)); err != nil {
		return err
	}
	err = s.process(ctx)
	s.setState(stateRunning, nil)
	return err
}

func (s *standalone) round(ctx, lasting context.Context) error {
	if s.local.Finished() {
		return nil
	}
	if err := s.intake.await(ctx, tick); errors.Is(err, kerr.OffsetOutOfRange) {
		return kafka.Failed(err, "records were removed before they were read")
	} else if err != nil {
		return err
	}
	if err := s.process(ctx); err != nil {
		return err
	}
	s.intake.pace(flow.Ended, time.Now())
	if s.writer != nil && s.writer.Failed() {
		return s.writer.Flush(lasting)
	}
	return nil
}

// process feeds what has come, as far as memory allows, and lets it have all its effects.
func (s *standalone) process(ctx context.Context) error {
	err := s.changeState(func() error {
		began := time.Now()
		for more := true; more; {
			for _, in := range s.intake.inlets {
				if err := in.feed(began); err != nil {
					return err
				}
			}
			uncommitted := 0
			for _, engine := range s.local.Tasks {
				uncommitted += engine.Uncommitted()
			}
			more = uncommitted < s.config.InFlightBytes/4 && time.Since(began) < tick && slices.ContainsFunc(s.intake.inlets, (*inlet).ready)
		}
		err := s.local.Settle(ctx, time.Now().UnixMilli())
		for _, state := range s.states {
			if err == nil {
				err = state.save()
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	reports := make([]TaskReport, len(s.keys))
	for i, key := range s.keys {
		reports[i] = reportTask(key.stage, key.partition, s.local.Tasks[i], s.inlets[i])
	}
	s.setTasks(reports)
	return nil
}

func (s *standalone) close() error {
	s.offer(nil)
	stopPumps(slices.Concat(s.inlets...))
	if s.intake != nil {
		s.intake.close()
	}
	if s.writer != nil {
		s.writer.Close()
	}
	if s.conn != nil {
		s.conn.Close()
	}
	if s.folder != nil {
		return s.folder.Close()
	}
	return nil
}
