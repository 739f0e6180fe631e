package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/kafka"
)

const (
	// A task is fed at most this much before its watermarks move and its memory is checked.
	sliceRecords = 1024
	sliceBytes   = 128 << 10

	// endTrusted is how long a partition counts as read to its end without word from its broker.
	endTrusted = 5 * kafka.SurveyInterval

	endless = flow.Ended
)

// bookmark is where a task begins to read a partition.
type bookmark struct {
	from int64
	end  int64 // of the partition, at that time
	stop int64 // of a bounded run, or endless
}

// inlet brings one input of a task its records: from a partition, or from a custom source's pump.
type inlet struct {
	input *flow.Input
	pump  *pump

	partition kafka.Partition
	began     bookmark
	pending   []*kgo.Record
	next      int64 // the offset after all that has been received
	end       int64
	endSeenAt time.Time
	paused    bool
	lead      *lead // nil if it is never paused for being ahead
}

func newInlet(input *flow.Input, partition kafka.Partition, began bookmark) *inlet {
	return &inlet{input: input, partition: partition, began: began, next: began.from, end: min(began.end, began.stop), endSeenAt: time.Now()}
}

// position is the offset after all that has been fed.
func (in *inlet) position() int64 {
	if len(in.pending) > 0 {
		return in.pending[0].Offset
	}
	return in.next
}

func (in *inlet) lag() int64 { return max(in.end-in.position(), 0) }

func (in *inlet) ready() bool { return len(in.pending) > 0 || in.pump != nil && in.pump.ready() }

// receive takes news that may have waited through a stall, and so believes an end only as of when it was asked for.
func (in *inlet) receive(batch kafka.Batch, surveyedAt time.Time) {
	in.end = min(max(in.end, batch.End), in.began.stop)
	if surveyedAt.After(in.endSeenAt) {
		in.endSeenAt = surveyedAt
	}
	if batch.From > in.next {
		return
	}
	records := batch.Records
	for len(records) > 0 && records[0].Offset < in.next {
		records = records[1:]
	}
	for len(records) > 0 && records[len(records)-1].Offset >= in.began.stop {
		records = records[:len(records)-1]
	}
	if len(in.pending) > 0 {
		records = append(in.pending, records...)
	}
	in.pending, in.next = records, max(in.next, min(batch.Next, in.began.stop))
}

// feed gives the task a slice of what has come, and tells it how far that was from the end.
func (in *inlet) feed(now time.Time) error {
	if in.pump != nil {
		return in.pump.feed(in.input)
	}
	if len(in.pending) > 0 {
		count, bytes := 0, 0
		for ; count < min(len(in.pending), sliceRecords) && bytes < sliceBytes; count++ {
			bytes += len(in.pending[count].Key) + len(in.pending[count].Value)
		}
		if err := in.input.Feed(in.pending[:count]); err != nil {
			return err
		}
		if in.pending = in.pending[count:]; len(in.pending) == 0 {
			in.pending = nil
		}
		if in.lead != nil {
			in.lead.fed += bytes + count*recordOverheadBytes
		}
	}
	if in.input.Step.Node.Source == nil {
		return nil
	}
	if in.position() >= min(in.began.end, in.began.stop) {
		in.input.Loaded()
	}
	if in.position() >= in.began.stop {
		in.input.End()
	}
	in.input.SetQuiet(in.quiet(now))
	return nil
}

// quiet says that the input is known to be read to its end.
func (in *inlet) quiet(now time.Time) bool {
	if in.pump != nil {
		return !in.pump.ready()
	}
	return in.lag() == 0 && now.Sub(in.endSeenAt) < endTrusted
}

// wanted is a partition that a task is about to read.
type wanted struct {
	partition kafka.Partition
	source    *flow.Source // nil for a repartition
	resume    int64        // -1 if it has not been read
	stop      int64
}

// findBookmarks checks that partitions still hold what is to be read next. One that has not been read begins at startMillis.
func findBookmarks(ctx context.Context, conn *kafka.Conn, wants []wanted, startMillis int64) ([]bookmark, error) {
	var all, timed []kafka.Partition
	for _, want := range wants {
		all = append(all, want.partition)
		if want.resume < 0 && startMillis != 0 && want.source != nil && !want.source.Table {
			timed = append(timed, want.partition)
		}
	}
	spans, err := conn.Spans(ctx, all)
	if err != nil {
		return nil, err
	}
	starts, err := conn.Offsets(ctx, startMillis, timed)
	if err != nil {
		return nil, err
	}
	var bookmarks []bookmark
	for _, want := range wants {
		span, from := spans[want.partition], want.resume
		start, isTimed := starts[want.partition]
		switch {
		case isTimed && start < 0:
			from = span.End
		case isTimed:
			from = start
		case from < 0:
			from = span.Start
		case from >= want.stop:
		case from < span.Start:
			return nil, fmt.Errorf("%v: offsets %d to %d were removed before the job read them; reset the job to go on without them",
				want.partition, from, span.Start-1)
		case from > span.End:
			return nil, fmt.Errorf("%v: the job has read up to offset %d, but the partition ends at %d, so it has lost records; reset the job",
				want.partition, from, span.End)
		}
		bookmarks = append(bookmarks, bookmark{from: min(from, want.stop), end: span.End, stop: want.stop})
	}
	return bookmarks, nil
}
