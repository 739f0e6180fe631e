package worker

import (
	"context"
	"slices"
	"time"

	"github.com/sillage-io/sillage/stream/internal/kafka"
)

// tick is how often a task with no input sees the clock.
const tick = 100 * time.Millisecond

// intake is all that a worker reads.
type intake struct {
	conn       *kafka.Conn
	fetchBytes int
	wake       alarm
	pacer      pacer

	inlets      []*inlet
	byPartition map[kafka.Partition]*inlet
	reader      *kafka.Reader
}

func newIntake(conn *kafka.Conn, config Config, wake alarm) *intake {
	return &intake{conn: conn, fetchBytes: config.fetchBytes(), wake: wake, pacer: pacer{limitBytes: config.InFlightBytes / 2}}
}

// set replaces the inlets. A new reader goes on where each has got to.
func (t *intake) set(inlets []*inlet) (err error) {
	if slices.Equal(inlets, t.inlets) {
		return nil
	}
	t.close()
	t.inlets, t.byPartition = inlets, map[kafka.Partition]*inlet{}
	offsets := map[kafka.Partition]int64{}
	for _, in := range inlets {
		if in.pump == nil && in.next < in.began.stop {
			t.byPartition[in.partition] = in
			offsets[in.partition], in.paused = in.next, false
		}
	}
	if len(offsets) > 0 {
		t.reader, err = t.conn.Read(offsets, t.fetchBytes)
	}
	return err
}

func (t *intake) close() {
	if t.reader != nil {
		t.reader.Close()
	}
	t.reader, t.inlets = nil, nil
}

// await takes what has been fetched, waiting up to patience for that or the alarm. It takes nothing while records are
// pending, which is what bounds them.
func (t *intake) await(ctx context.Context, patience time.Duration) error {
	var updates <-chan kafka.Update
	if t.reader != nil && !slices.ContainsFunc(t.inlets, func(in *inlet) bool { return len(in.pending) > 0 }) {
		updates = t.reader.Updates
	}
	var update kafka.Update
	if patience <= 0 || slices.ContainsFunc(t.inlets, (*inlet).ready) {
		select {
		case update = <-updates:
		default:
		}
	} else {
		select {
		case update = <-updates:
		case <-t.wake:
		case <-time.After(patience):
		case <-ctx.Done():
		}
	}
	for _, batch := range update.Batches {
		t.byPartition[batch.Partition].receive(batch, update.SurveyedAt)
	}
	return update.Err
}

// pace pauses the partitions that are read to their stop or far ahead, and resumes the others.
func (t *intake) pace(remoteFloor int64, now time.Time) {
	t.pacer.update(t.inlets, remoteFloor, now)
	for partition, in := range t.byPartition {
		if pause := in.next >= in.began.stop || in.lead != nil && in.lead.tooFar; pause != in.paused {
			in.paused = pause
			t.reader.Pause(partition, pause)
		}
	}
}
