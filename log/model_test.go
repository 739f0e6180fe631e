package log

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage/crashfs"
)

// model runs a log beside a plain list of its batches.
type model struct {
	t            *testing.T
	random       *rand.Rand
	disk         *crashfs.FS
	log          *Log
	segmentBytes int32

	batches []protocol.Batch // as stored, the trimmed ones included
	records []Moment         // by offset
	start   int64

	stored   State
	journal  []func() // the changes since stored
	unneeded []string
}

func (m *model) do(change func()) {
	change()
	m.journal = append(m.journal, change)
}

func (m *model) append() {
	offset, epoch := int64(len(m.records)), int32(len(m.batches)/10)
	timestamps := make([]int64, 1+m.random.IntN(4))
	for i := range timestamps {
		timestamps[i] = offset + m.random.Int64N(60)
		if m.random.IntN(100) == 0 {
			timestamps[i] += 400 // An outlier, which hides later records from the index.
		}
		m.records = append(m.records, Moment{offset + int64(i), timestamps[i], epoch})
	}
	batch := batchtest.New(m.random.IntN([]int{20, 2000, 6000}[m.random.IntN(3)]), timestamps...)
	m.batches = append(m.batches, batchtest.Stored(batch, offset, epoch))
	m.do(func() {
		before := slices.Clone(batch)
		got, err := m.log.Append(batch, Placement{LeaderEpoch: epoch, SegmentBytes: m.segmentBytes, SegmentMs: math.MaxInt64})
		if err != nil || got != offset || !bytes.Equal(batch, before) {
			m.t.Fatalf("appended at %d (%v), want %d and an unchanged batch", got, err, offset)
		}
	})
}

func (m *model) trim() {
	offset := m.start - 5 + m.random.Int64N(int64(len(m.records))-m.start+20)
	m.start = max(m.start, min(offset, int64(len(m.records))))
	m.do(func() { m.unneeded = append(m.unneeded, m.log.Trim(offset)...) })
}

func (m *model) checkpoint() {
	m.stored, m.journal = checkpoint(m.t, m.log), nil
	for _, name := range m.unneeded {
		check(m.t, m.log.files.Remove(testDir+"/"+name))
	}
	m.unneeded = nil
}

func (m *model) recoverOn(disk *crashfs.FS) {
	m.disk, m.log, m.unneeded = disk, openOn(disk, m.stored), nil
	for _, change := range m.journal {
		change()
	}
}

func (m *model) checkRead() {
	end := int64(len(m.records))
	offset := m.start - 1 + m.random.Int64N(end-m.start+3)
	maxBytes, atLeastOne := m.random.IntN([]int{200, 50_000}[m.random.IntN(2)]), m.random.IntN(2) == 0
	found, err := m.log.Read(offset, maxBytes, atLeastOne)
	if offset < m.start || offset > end {
		wantError(m.t, err, ErrOutOfRange)
		return
	}
	check(m.t, err)
	defer found.Release()

	var want []byte
	more, segments := false, baseOffsets(m.log)
	for _, batch := range m.batches {
		if batch.LastOffset() < offset {
			continue
		}
		fits := len(want)+len(batch) <= maxBytes || want == nil && atLeastOne
		if more = !fits || want != nil && slices.Contains(segments, batch.BaseOffset()); more {
			break
		}
		want = append(want, batch...)
	}
	var got bytes.Buffer
	check(m.t, found.SendTo(&got))
	if !bytes.Equal(got.Bytes(), want) || found.Len() != len(want) || found.More != more {
		m.t.Fatalf("Read(%d, %d, %t) gave %d bytes with More %t, want %d with %t", offset, maxBytes, atLeastOne, got.Len(), found.More, len(want), more)
	}
}

func (m *model) checkTimes() {
	timestamp := m.random.Int64N(int64(len(m.records)) + 500)
	first, newest := NoMoment, NoMoment
	for _, record := range m.records[m.start:] {
		if first == NoMoment && record.Timestamp >= timestamp {
			first = record
		}
		if record.Timestamp > newest.Timestamp {
			newest = record
		}
	}
	if got, err := m.log.FirstAtOrAfter(timestamp); err != nil || got != first {
		m.t.Fatalf("time %d is at %+v (%v), want %+v", timestamp, got, err, first)
	}
	if got, err := m.log.Newest(); err != nil || got != newest {
		m.t.Fatalf("the newest record is %+v (%v), want %+v", got, err, newest)
	}
}

// runModel returns the files that a seed's appends and trims leave. Crashes have a random source of their own.
func runModel(t *testing.T, seed uint64, crashPercent int) map[string]string {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), segmentBytes: []int32{3000, 60_000, 4 << 20}[seed%3]}
	m.recoverOn(crashfs.New())
	crashes := rand.New(rand.NewPCG(seed, 1))
	for range 500 {
		switch roll := m.random.IntN(100); {
		case roll < 2:
			m.trim()
		case roll < 7 && seed%4 > 0: // Without checkpoints, the index entries in memory reach their limit.
			m.checkpoint()
		default:
			m.append()
		}
		if roll := crashes.IntN(100); roll < crashPercent && seed%4 > 0 {
			m.recoverOn([]*crashfs.FS{m.disk.Clone(), m.disk.Survivor(crashes.Uint64())}[roll%2])
		}
		if start, end := m.log.Bounds(); start != m.start || end != int64(len(m.records)) {
			t.Fatalf("the log holds %d to %d, want %d to %d", start, end, m.start, len(m.records))
		}
		m.checkRead()
		m.checkTimes()
	}
	m.checkpoint()
	files, err := crashfs.Files(m.disk, testDir)
	check(t, err)
	// A removal is not synced here, so a power cut may bring a trimmed file back.
	kept := baseOffsets(m.log)
	maps.DeleteFunc(files, func(path, _ string) bool {
		named, _ := parseFileName(path[len(testDir)+1:])
		return crashPercent > 0 && !slices.Contains(kept, named.baseOffset)
	})
	return files
}

func TestLogFollowsAModelThroughCrashes(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			if calm, crashed := runModel(t, seed, 0), runModel(t, seed, 4); !maps.Equal(calm, crashed) {
				t.Fatalf("the same appends left different bytes in %q and %q", slices.Sorted(maps.Keys(calm)), slices.Sorted(maps.Keys(crashed)))
			}
		})
	}
}
