package journal

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/storage/crashfs"
)

func sameEntries(a, b []*raft.Log) bool {
	return slices.EqualFunc(a, b, func(a, b *raft.Log) bool {
		return a.Index == b.Index && a.Term == b.Term && a.Type == b.Type && bytes.Equal(a.Data, b.Data)
	})
}

// model runs a journal beside a plain list of its entries, with Raft's habits:
// what follows the checkpoint may be replaced, in a later term.
type model struct {
	t       *testing.T
	random  *rand.Rand
	disk    *crashfs.FS
	journal *Journal

	logs             []*raft.Log // all of them, from index 1
	term, checkpoint uint64
}

// live returns the entries that must not be lost.
func (m *model) live(logs []*raft.Log) []*raft.Log {
	return slices.DeleteFunc(slices.Clone(logs), func(entry *raft.Log) bool { return entry.Index < m.checkpoint })
}

// step makes one change. An interrupted one may leave the entries before it, after it, or those it was to keep.
func (m *model) step() (kept []*raft.Log) {
	if m.random.IntN(5) == 0 {
		m.checkpoint += m.random.Uint64N(uint64(len(m.logs)) - m.checkpoint + 1)
		check(m.t, m.journal.Trim(m.checkpoint))
		return m.logs
	}
	kept = m.logs
	if m.random.IntN(4) == 0 {
		kept = m.logs[:m.checkpoint+m.random.Uint64N(uint64(len(m.logs))-m.checkpoint+1)]
		m.journal.DropFrom(uint64(len(kept)) + 1)
	}
	m.term++
	m.logs = slices.Clone(kept)
	for range 1 + m.random.IntN(3) {
		added := command(uint64(len(m.logs))+1, m.term, m.random.IntN([]int{50, 3000, 9000}[m.random.IntN(3)]))
		added.Type = []raft.LogType{raft.LogCommand, raft.LogCommand, raft.LogConfiguration}[m.random.IntN(3)]
		m.logs = append(m.logs, added)
	}
	check(m.t, m.journal.Append(m.logs[len(kept):]))
	return kept
}

// stepWithCuts checks a power cut and a kill before each write of a step, and sometimes goes on from one of them.
func (m *model) stepWithCuts() {
	var images []*crashfs.FS
	m.disk.Observe(func(crashfs.Op) { images = append(images, m.disk.Survivor(m.random.Uint64()), m.disk.Clone()) })
	before := m.logs
	kept := m.step()
	after := m.logs
	for _, j := range []*Journal{m.journal, open(m.t, m.disk.Survivor(m.random.Uint64()), m.checkpoint)} {
		if got := m.live(entries(m.t, j)); !sameEntries(got, m.live(after)) {
			m.t.Fatalf("the journal holds %q, want %q", describe(got), describe(m.live(after)))
		}
	}
	goOnFrom := m.random.IntN(2*len(images) + 1)
	for i, image := range images {
		j := open(m.t, image, m.checkpoint)
		got, outcomes := m.live(entries(m.t, j)), [][]*raft.Log{before, after, kept}
		outcome := slices.IndexFunc(outcomes, func(logs []*raft.Log) bool { return sameEntries(got, m.live(logs)) })
		if outcome < 0 {
			m.t.Fatalf("a crash between %q and %q left %q", describe(m.live(before)), describe(m.live(after)), describe(got))
		}
		if again := open(m.t, image.Survivor(m.random.Uint64()), m.checkpoint); !sameEntries(m.live(entries(m.t, again)), got) {
			m.t.Fatalf("recovery gave %q, and a power cut took some of it back", describe(got))
		}
		if i == goOnFrom {
			m.disk, m.journal, m.logs = image, j, outcomes[outcome]
		}
	}
}

func TestJournalFollowsAModelThroughACrashAtEachWrite(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), disk: newDisk(t)}
			m.journal = open(t, m.disk, 0)
			for range 100 {
				m.stepWithCuts()
			}
		})
	}
}

func TestCrashDuringResetLeavesAPrefix(t *testing.T) {
	disk := newDisk(t)
	j := open(t, disk, 0)
	appendEach(t, j, 1, 10, 1)
	want := entries(t, j)
	disk.Observe(func(op crashfs.Op) {
		for seed := range uint64(8) {
			if got := entries(t, open(t, disk.Survivor(seed), 0)); !sameEntries(got, want[:len(got)]) {
				t.Errorf("a cut before %v left %q", op, describe(got))
			}
		}
	})
	check(t, j.Reset())
	disk.Observe(nil)
	appendEach(t, j, 50, 50, 2)
	wantEntries(t, open(t, disk.Survivor(0), 49), "50@2")
}

func TestAFrameWrittenInChunksIsWholeOrAbsent(t *testing.T) {
	for _, size := range []int{writeChunkBytes + block - frameHeaderBytes - 2*entryHeaderBytes, 2*writeChunkBytes + 12345} {
		disk := newDisk(t)
		j := open(t, disk, 0)
		appendEach(t, j, 1, 1, 1)
		before := entries(t, j)
		var images []*crashfs.FS
		disk.Observe(func(crashfs.Op) { images = append(images, disk.Survivor(uint64(len(images))), disk.Clone()) })
		added := []*raft.Log{command(2, 1, 100), command(3, 1, size-100)}
		check(t, j.Append(added))
		after := slices.Concat(before, added)
		for _, image := range images {
			if got := entries(t, open(t, image, 0)); !sameEntries(got, before) && !sameEntries(got, after) {
				t.Fatalf("a crash left %q", describe(got))
			}
		}
		if got := entries(t, open(t, disk.Survivor(0), 0)); !sameEntries(got, after) {
			t.Fatalf("the journal holds %q after the append returned", describe(got))
		}
	}
}
