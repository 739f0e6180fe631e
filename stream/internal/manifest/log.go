package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/kafka"
)

// formatVersion also covers the keys and values of the job's changelogs.
const formatVersion = 1

// entry is a record of the log.
type entry struct {
	Version  int       `json:"sillageStream"`
	Manifest *Manifest `json:"manifest,omitempty"`
	Finished *finished `json:"finished,omitempty"`
}

// finished lists tasks that have committed the last of their work.
type finished struct {
	Deployed int64             `json:"deployed"`
	Tasks    []kafka.Partition `json:"tasks"`
}

// Log is the topic of a job's manifests. Of those that claim a revision the first holds, so workers need no lock to agree.
type Log struct {
	conn *kafka.Conn
	job  string

	mu       sync.Mutex
	id       uuid.UUID // zero until the topic has been seen
	next     int64
	current  Manifest
	finished map[kafka.Partition]bool
}

// NewLog returns a job's log, with nothing read.
func NewLog(conn *kafka.Conn, job string) *Log { return &Log{conn: conn, job: job} }

// Topic is the log's.
func (l *Log) Topic() string { return l.job + ".manifest" }

// Read returns the manifest that holds, which is the zero one if the job has none.
func (l *Log) Read(ctx context.Context) (Manifest, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var patience time.Duration
	if l.id != uuid.Nil {
		patience = 2 * time.Second
	}
	topics, err := l.conn.Topics(ctx, patience, l.Topic())
	if err != nil {
		return Manifest{}, err
	}
	topic, exists := topics[l.Topic()]
	if l.id != uuid.Nil && topic.ID != l.id {
		return Manifest{}, fmt.Errorf("job %s was deleted while this worker ran: topic %s is gone", l.job, l.Topic())
	}
	if exists {
		l.id = topic.ID
		l.next, err = l.conn.Scan(ctx, kafka.Partition{Topic: l.Topic()}, l.next, l.apply)
	}
	return l.current, err
}

func (l *Log) apply(record *kgo.Record) error {
	var header struct {
		Version int `json:"sillageStream"`
	}
	err := json.Unmarshal(record.Value, &header)
	if header.Version > formatVersion {
		return fmt.Errorf("job %s has format version %d, and this release reads up to %d", l.job, header.Version, formatVersion)
	}
	var e entry
	if errors.Join(err, json.Unmarshal(record.Value, &e)) != nil || e.Version < 1 {
		return fmt.Errorf("topic %s has a record at offset %d that no pipeline wrote: give the job another name", l.Topic(), record.Offset)
	}
	if m := e.Manifest; m != nil && m.Revision == l.current.Revision+1 {
		if m.Deployed != l.current.Deployed || l.finished == nil {
			l.finished = map[kafka.Partition]bool{}
		}
		l.current = *m
	}
	if e.Finished != nil && e.Finished.Deployed == l.current.Deployed && l.finished != nil {
		for _, task := range e.Finished.Tasks {
			l.finished[task] = true
		}
	}
	return nil
}

// Propose appends a manifest. Read tells whether another came first.
func (l *Log) Propose(ctx context.Context, m Manifest) error {
	if m.Revision == 1 {
		configs := map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
		if _, err := l.conn.Create(ctx, l.Topic(), 1, configs); err != nil {
			return err
		}
	}
	return l.append(ctx, entry{Manifest: &m})
}

// Finish records that tasks have committed the last of their work.
func (l *Log) Finish(ctx context.Context, deployed int64, tasks []kafka.Partition) error {
	return l.append(ctx, entry{Finished: &finished{Deployed: deployed, Tasks: tasks}})
}

// Finished says that every task had finished, as of the last Read.
func (l *Log) Finished() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	tasks := 0
	for _, topic := range l.current.Topics {
		if topic.Changelog {
			tasks += topic.Partitions
		}
	}
	return tasks > 0 && len(l.finished) >= tasks
}

func (l *Log) append(ctx context.Context, e entry) error {
	e.Version = formatVersion
	value, err := json.Marshal(e)
	if err != nil {
		return err
	}
	// A writer of its own, since closing one is the only way to give up on a record that a broker has not answered.
	writer, err := l.conn.NewWriter(kafka.WriterConfig{Internal: map[string]bool{l.Topic(): true}})
	if err != nil {
		return err
	}
	defer writer.Close()
	writer.Write(ctx, &kgo.Record{Topic: l.Topic(), Value: value})
	return writer.Flush(ctx)
}
