package log

import (
	"errors"
	"slices"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// rewritten stands in for the position of a batch that its output's first source does not hold as it is.
const rewritten = -1

// output is a cleaned segment in the making.
type output struct {
	*cleaner
	source  segment // the first of those that it replaces
	segment segment
	// same says that the batches so far are the start of source's file. They are not written until one differs,
	// so a segment with nothing to drop costs no write and keeps its name.
	same                   bool
	batches, index, aborts draft
	swapped                bool
}

// draft is a new file, which is created at its first write.
type draft struct {
	path      string
	file      *handle
	unwritten []byte
	sizeBytes int64
}

func newOutput(c *cleaner, source segment) *output {
	o := &output{cleaner: c, source: source, segment: newSegment(source.baseOffset, source.firstMs), same: true}
	o.segment.cleaning = newCleaningName()
	o.batches.path, o.index.path, o.aborts.path = c.log.path(o.segment, batchesSuffix), c.log.path(o.segment, indexSuffix), c.log.path(o.segment, abortsSuffix)
	return o
}

func (o *output) drafts() [3]*draft { return [...]*draft{&o.batches, &o.index, &o.aborts} }

// fits reports whether the next segment is to be merged into this one.
func (o *output) fits(next segment) bool {
	size := o.segment.sizeBytes
	switch {
	case next.newestMs()-o.segment.firstMs > o.MergeSpanMs, o.same && size > o.SegmentBytes/2:
		return false
	case size+next.sizeBytes <= o.SegmentBytes:
		return true
	}
	// A dirty segment is full, but most of it may go.
	return size <= o.SegmentBytes/8 && next.baseOffset >= o.state.cleanedTo
}

func (o *output) add(batch protocol.Batch, position int64) error {
	if o.same && position != o.segment.sizeBytes {
		if err := o.copySource(); err != nil {
			return err
		}
	}
	if o.segment.add(batch, batch.BaseOffset(), batch.LeaderEpoch()) {
		o.segment.indexed++
		if err := o.write(&o.index, encodeIndex([]indexEntry{o.segment.lastEntry})); err != nil {
			return err
		}
	}
	if o.same {
		return nil
	}
	return o.write(&o.batches, batch)
}

func (o *output) addAbort(abort Abort) error {
	o.segment.addAbort(abort)
	return o.write(&o.aborts, abort.appendTo(nil))
}

func (o *output) copySource() error {
	o.same = false
	file, err := o.pin(o.source)
	if err != nil {
		return err
	}
	defer file.release()
	for d := &o.batches; err == nil && d.sizeBytes < o.segment.sizeBytes; {
		length := int(min(CleaningChunkBytes, o.segment.sizeBytes-d.sizeBytes))
		d.unwritten = slices.Grow(d.unwritten, length)[:length]
		if err = o.Pace(length, false); err == nil {
			err = readFull(file, file.path, d.unwritten, d.sizeBytes)
		}
		if err == nil {
			err = o.flush(d)
		}
	}
	return err
}

func (o *output) write(d *draft, data []byte) error {
	if d.unwritten = append(d.unwritten, data...); len(d.unwritten) < CleaningChunkBytes {
		return nil
	}
	return o.flush(d)
}

func (o *output) flush(d *draft) error {
	if len(d.unwritten) == 0 {
		return nil
	}
	err := o.Pace(len(d.unwritten), true)
	if err == nil && d.file == nil {
		err = o.Guard(func() (err error) {
			d.file, err = o.log.files.acquire(d.path, storage.Create)
			return err
		})
	}
	if err == nil {
		_, err = d.file.WriteAt(d.unwritten, d.sizeBytes)
	}
	d.sizeBytes, d.unwritten = d.sizeBytes+int64(len(d.unwritten)), d.unwritten[:0]
	return err
}

// swapIn syncs the files, and puts them in place of the segments up to end. The next Capture syncs their names.
func (o *output) swapIn(end, cleanedTo int64) error {
	replacement := o.segment
	if o.same {
		replacement = o.source
		replacement.expiresMs = o.segment.expiresMs
		if replacement == o.source && cleanedTo == o.state.cleanedTo {
			return nil
		}
	} else if err := o.sync(); err != nil {
		return err
	}
	return o.Swap(func() []string {
		o.swapped = !o.same
		return o.log.replace(replacement, end, cleanedTo)
	})
}

func (o *output) sync() error {
	for _, d := range o.drafts() {
		err := o.flush(d)
		if err == nil && d.file != nil {
			err = writeBackGently(d.file)
		}
		if err == nil && d.file != nil {
			err = d.file.Sync()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// close removes the files unless the log has taken them.
func (o *output) close() (err error) {
	for _, d := range o.drafts() {
		if d.file == nil {
			continue
		}
		if d.file.release(); !o.swapped {
			err = errors.Join(err, o.log.files.Remove(d.path))
		}
	}
	return err
}

// replace puts one segment in the place of those that are left from its base offset up to end.
func (l *Log) replace(with segment, end, cleanedTo int64) (unneeded []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first, past := l.state.firstFrom(with.baseOffset), l.state.firstFrom(end)
	l.state.cleanedTo = cleanedTo
	if first == past {
		return with.names() // A trim has dropped them all.
	}
	for _, seg := range l.state.segments[first:past] {
		if seg.cleaning != with.cleaning || seg.baseOffset != with.baseOffset {
			unneeded = append(unneeded, seg.names()...)
		}
	}
	l.state.segments = slices.Replace(l.state.segments, first, past, with)
	l.swaps.Add(1)
	l.renamed = true
	return unneeded
}
