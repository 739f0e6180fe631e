package flow

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

const localCacheBytes = 16 << 20

// Local runs every task of a plan on one goroutine, and passes repartitioned records in memory.
type Local struct {
	Tasks []*Task

	stores    []Applier
	receivers map[localPartition]*Input
	frames    []*kgo.Record
	now       int64
}

// Applier is a Store that takes a task's changes.
type Applier interface {
	Store
	Apply(key, value []byte)
}

type localPartition struct {
	topic     string
	partition int32
}

// LocalConfig is what a Local needs.
type LocalConfig struct {
	Plan       *Plan
	Topics     map[string]int
	Bounded    bool
	BadRecords BadRecords
	// Write takes the outputs for topics.
	Write func(*kgo.Record)
	// NewStore makes a task's store. The default is NewMemoryStore.
	NewStore func() Applier
}

// NewLocal makes the tasks, with empty state.
func NewLocal(config LocalConfig, now int64) (*Local, error) {
	shape, err := config.Plan.Shape(config.Topics, nil)
	if err != nil {
		return nil, err
	}
	l := &Local{now: now}
	task := Config{
		Plan: config.Plan, Shape: shape, Topics: config.Topics, Bounded: config.Bounded, BadRecords: config.BadRecords,
		CacheBytes:   localCacheBytes,
		ShuffleTopic: func(s *Shuffle) string { return "(" + s.Name + ")" },
		Write: func(record *kgo.Record) {
			if record.Partition == ByKey {
				config.Write(record)
			} else {
				l.frames = append(l.frames, record)
			}
		},
	}
	var tasks []Config
	for _, task.Stage = range config.Plan.Stages {
		for task.Partition = range shape.Tasks[task.Stage] {
			var store Applier = NewMemoryStore()
			if config.NewStore != nil {
				store = config.NewStore()
			}
			task.Store = store
			tasks, l.stores = append(tasks, task), append(l.stores, store)
		}
	}
	return l, l.start(tasks)
}

func (l *Local) start(configs []Config) error {
	l.Tasks, l.receivers = nil, map[localPartition]*Input{}
	for _, config := range configs {
		task, err := NewTask(config, l.now)
		if err != nil {
			return err
		}
		l.Tasks = append(l.Tasks, task)
		for _, input := range task.inputs {
			if input.receiver != nil {
				l.receivers[localPartition{input.Topic, int32(config.Partition)}] = input
			}
		}
	}
	return nil
}

// Restart makes every task again from its store, as a worker does after a crash. The Local must be settled.
func (l *Local) Restart() error {
	var configs []Config
	for _, task := range l.Tasks {
		configs = append(configs, task.config)
	}
	return l.start(configs)
}

// Sources returns the inputs of the sources that have a partition, by the source's name and then by partition.
func (l *Local) Sources() map[string][]*Input {
	sources := map[string][]*Input{}
	for _, task := range l.Tasks {
		for _, input := range task.inputs {
			if input.receiver == nil && !input.Absent {
				sources[input.Step.Node.Name] = append(sources[input.Step.Node.Name], input)
			}
		}
	}
	return sources
}

// Stores returns the stores of the tasks that run a node.
func (l *Local) Stores(node *Node) []Store {
	var stores []Store
	for _, task := range l.Tasks {
		for _, step := range task.steps {
			if step.Node == node {
				stores = append(stores, task.config.Store)
			}
		}
	}
	return stores
}

// Settle sets the clock, and runs and commits until all that was fed has had its effect.
func (l *Local) Settle(ctx context.Context, now int64) error {
	l.now = max(l.now, now)
	for {
		busy, err := l.advance(ctx)
		if err != nil || len(busy)+len(l.frames) == 0 {
			return err
		}
		if err := l.pass(busy); err != nil {
			return err
		}
	}
}

// advance lets each task do one bounded piece of work, so that frames are passed on about as fast as they are made.
// It returns the tasks that have more to do.
func (l *Local) advance(ctx context.Context) (busy map[*Task]bool, err error) {
	busy = map[*Task]bool{}
	for i, task := range l.Tasks {
		more, err := task.Advance(l.now)
		if err == nil {
			err = task.Flush(ctx, l.stores[i].Apply)
		}
		if err != nil {
			return nil, err
		}
		if more {
			busy[task] = true
		}
	}
	return busy, ctx.Err()
}

// pass feeds the frames to their tasks, and keeps in order those of the busy ones.
func (l *Local) pass(busy map[*Task]bool) error {
	frames := l.frames
	l.frames = nil
	var kept []*kgo.Record
	for i, frame := range frames {
		input := l.receivers[localPartition{frame.Topic, frame.Partition}]
		if busy[input.Step.task] {
			kept = append(kept, frame)
		} else if err := input.Feed(frames[i : i+1]); err != nil {
			return err
		}
	}
	l.frames = append(kept, l.frames...)
	return nil
}

// Finished says that every task has.
func (l *Local) Finished() bool {
	for _, task := range l.Tasks {
		if !task.Finished() {
			return false
		}
	}
	return true
}
