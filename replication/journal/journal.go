// Package journal stores a shard's Raft log in recycled files, with one
// sequential write and one sync for each group of entries.
//
// Raft counts entries, not bytes, when it reads its log. So GetLog leaves out
// the data of commands, and whoever needs it asks with Data, an entry at a time.
//
// It is not offered to other programs.
package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/storage"
)

const (
	// maxFrameBytes bounds what shares one sync, unless a single entry is larger.
	maxFrameBytes    = 8 << 20
	writeChunkBytes  = 1 << 20
	concurrentWrites = 4
)

// Options says where a journal lives and how large its parts are.
type Options struct {
	FS  storage.FS
	Dir string
	// FileBytes is the size at which a file is full.
	FileBytes int64
	// SpareFiles bounds the files that wait to be reused.
	SpareFiles int
	// CacheBytes bounds the data of recent entries that is held in memory.
	CacheBytes int
	Logger     *slog.Logger
}

// Journal is a Raft log. After one failed write or sync it refuses all others.
// Lock order: writing, then mu; reading is taken with neither.
type Journal struct {
	options Options
	// fileBytes starts as Options.FileBytes.
	fileBytes atomic.Int64
	// tornFile is the one whose last write was not whole when the journal was opened.
	tornFile string

	writing sync.Mutex
	buffer  []byte
	spares  []string
	failure error
	// witness has the last file's sequence and end, and the last index.
	witness         storage.Witness
	witnessUnsynced atomic.Bool
	// damagedBefore is the first index after the files in which damage was found while the journal was open.
	damagedBefore atomic.Uint64

	mu         sync.RWMutex
	files      []*file // changed only under both locks
	firstIndex uint64  // of entries[0]
	entries    []entry
	writtenEnd int64 // counts the bytes of every frame since Open
	cachedFrom uint64
	cacheBytes int

	reading  sync.Mutex
	lastRead readFrame
}

type entry struct {
	term  uint64
	kind  raft.LogType
	frame *frame
	data  []byte // nil for a command that is not cached
}

type frame struct {
	file       *file
	position   int64
	sizeBytes  int
	writtenEnd int64
}

type readFrame struct {
	frame *frame
	logs  []raft.Log
}

// Bounds returns the first and the last index, or zero twice when the journal is empty.
func (j *Journal) Bounds() (first, last uint64) {
	j.mu.RLock()
	defer j.mu.RUnlock()
	if len(j.entries) == 0 {
		return 0, 0
	}
	return j.firstIndex, j.nextIndex() - 1
}

// Follows reports whether the journal has no entries, and was left to go on after index.
func (j *Journal) Follows(index uint64) bool {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return len(j.entries) == 0 && j.firstIndex == index+1
}

func (j *Journal) nextIndex() uint64 { return j.firstIndex + uint64(len(j.entries)) }

func (j *Journal) lookUp(index uint64) (entry, bool) {
	j.mu.RLock()
	defer j.mu.RUnlock()
	if index < j.firstIndex || index >= j.nextIndex() {
		return entry{}, false
	}
	return j.entries[index-j.firstIndex], true
}

// GetLog returns an entry, without its data if it is a command.
func (j *Journal) GetLog(index uint64, out *raft.Log) error {
	found, ok := j.lookUp(index)
	if !ok {
		return raft.ErrLogNotFound
	}
	*out = raft.Log{Index: index, Term: found.term, Type: found.kind}
	if found.kind != raft.LogCommand {
		out.Data = found.data
	}
	return nil
}

// Data returns the data of an entry from GetLog, or raft.ErrLogNotFound when it has left the journal since.
func (j *Journal) Data(of *raft.Log) ([]byte, error) {
	if of.Data != nil || of.Type != raft.LogCommand {
		return of.Data, nil
	}
	found, ok := j.lookUp(of.Index)
	if !ok || found.term != of.Term {
		return nil, raft.ErrLogNotFound
	}
	if found.data != nil {
		return found.data, nil
	}
	logs, err := j.read(found.frame)
	if err == nil {
		return logs[of.Index-logs[0].Index].Data, nil
	}
	if again, _ := j.lookUp(of.Index); again.frame != found.frame {
		return nil, raft.ErrLogNotFound // Its file was recycled under the read.
	}
	if errors.Is(err, storage.ErrCorrupt) {
		j.condemn(found.frame.file)
	}
	return nil, err
}

func (j *Journal) read(f *frame) ([]raft.Log, error) {
	j.reading.Lock()
	last := j.lastRead
	j.reading.Unlock()
	if last.frame == f {
		return last.logs, nil
	}
	encoded := storage.AlignedBuffer(f.sizeBytes)
	if n, err := f.file.ReadAt(encoded, f.position); n < len(encoded) && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read %s: %w", f.file.path, err)
	}
	logs, ok := decodeFrame(encoded, f.file.salt)
	if !ok {
		return nil, fmt.Errorf("%w: the write at byte %d of %s fails its checksum", storage.ErrCorrupt, f.position, f.file.path)
	}
	j.reading.Lock()
	defer j.reading.Unlock()
	j.lastRead = readFrame{f, logs}
	return logs, nil
}

// Append makes consecutive entries durable. They replace any entries at or after their first index.
func (j *Journal) Append(logs []*raft.Log) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	for len(logs) > 0 && j.failure == nil {
		count, size := 1, len(logs[0].Data)
		for ; count < len(logs) && size+len(logs[count].Data) <= maxFrameBytes; count++ {
			size += len(logs[count].Data)
		}
		j.failure = j.appendFrame(logs[:count])
		logs = logs[count:]
	}
	return j.failure
}

func (j *Journal) appendFrame(logs []*raft.Log) error {
	if _, last := j.Bounds(); last > 0 && logs[0].Index > last+1 {
		return fmt.Errorf("entry %d cannot follow entry %d in %s", logs[0].Index, last, j.options.Dir)
	}
	size := frameBytes(logs)
	active, err := j.fileWithRoom(size, logs[0].Index)
	if err != nil {
		return err
	}
	if err := j.writeFrame(active, size, logs); err != nil {
		return fmt.Errorf("write %s: %w", active.path, err)
	}
	if err := active.Sync(); err != nil {
		return fmt.Errorf("sync %s: %w", active.path, err)
	}
	if err := j.testify(active.sequence, active.end+int64(size), logs[len(logs)-1].Index); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	written := j.addFrame(active, size, logs[0].Index)
	for _, added := range logs {
		j.addEntry(written, added, true)
	}
	for j.cacheBytes > j.options.CacheBytes {
		j.uncacheThrough(j.cachedFrom)
	}
	return nil
}

// writeFrame starts to write a large frame while it is still encoding it. The header's block goes last.
func (j *Journal) writeFrame(to *file, size int, logs []*raft.Log) error {
	if size > len(j.buffer) {
		j.buffer = storage.AlignedBuffer(max(size, min(2*size, maxFrameBytes)))
	}
	var writes errgroup.Group
	writes.SetLimit(concurrentWrites)
	write := func(from, end int) func() error {
		return func() error {
			_, err := to.WriteAt(j.buffer[from:end], to.end+int64(from))
			return err
		}
	}
	started := storage.BlockSize
	encodeFrame(j.buffer[:size], to.salt, logs, func(end int) {
		if end-started >= writeChunkBytes {
			writes.Go(write(started, started+writeChunkBytes))
			started += writeChunkBytes
		}
	})
	if started == storage.BlockSize {
		return write(0, size)()
	}
	if started < size {
		writes.Go(write(started, size))
	}
	return errors.Join(write(0, storage.BlockSize)(), writes.Wait())
}

// addFrame records a frame at the end of in, and drops the entries that it replaces.
func (j *Journal) addFrame(in *file, sizeBytes int, firstIndex uint64) *frame {
	j.startAt(firstIndex)
	j.writtenEnd += int64(sizeBytes)
	added := &frame{file: in, position: in.end, sizeBytes: sizeBytes, writtenEnd: j.writtenEnd}
	in.end += int64(sizeBytes)
	return added
}

func (j *Journal) addEntry(in *frame, from *raft.Log, cache bool) {
	added := entry{term: from.Term, kind: from.Type, frame: in}
	if from.Type != raft.LogCommand {
		added.data = bytes.Clone(from.Data)
	} else if cache {
		added.data = from.Data
		j.cacheBytes += len(from.Data)
	}
	j.entries = append(j.entries, added)
}

// DropFrom forgets the entries from index on. The next Append makes that durable.
func (j *Journal) DropFrom(index uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dropFrom(index)
}

func (j *Journal) dropFrom(index uint64) {
	for len(j.entries) > 0 && j.nextIndex() > index {
		j.uncache(&j.entries[len(j.entries)-1])
		j.entries = j.entries[:len(j.entries)-1]
	}
	j.cachedFrom = min(j.cachedFrom, j.nextIndex())
}

// Uncache says that the data of the entries through index will not be asked for soon.
func (j *Journal) Uncache(index uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.uncacheThrough(index)
}

func (j *Journal) uncacheThrough(index uint64) {
	for ; j.cachedFrom <= index && j.cachedFrom < j.nextIndex(); j.cachedFrom++ {
		j.uncache(&j.entries[j.cachedFrom-j.firstIndex])
	}
}

func (j *Journal) uncache(e *entry) {
	if e.kind == raft.LogCommand {
		j.cacheBytes -= len(e.data)
		e.data = nil
	}
}

// BytesAfter returns how much has been written since the entry at index.
func (j *Journal) BytesAfter(index uint64) int64 {
	j.mu.RLock()
	defer j.mu.RUnlock()
	switch {
	case len(j.entries) == 0 || index >= j.nextIndex():
		return 0
	case index < j.firstIndex:
		first := j.entries[0].frame
		return j.writtenEnd - first.writtenEnd + int64(first.sizeBytes)
	}
	return j.writtenEnd - j.entries[index-j.firstIndex].frame.writtenEnd
}

// Close closes the journal's files.
func (j *Journal) Close() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.failure = errors.New("the journal is closed")
	var err error
	if j.witness.File != nil {
		err = j.witness.Close()
	}
	for _, f := range j.files {
		err = errors.Join(err, f.Close())
	}
	return err
}
