package journal

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

const (
	testDir = "/j"
	block   = storage.BlockSize
)

var check = expect.NoError

func newDisk(t testing.TB) *crashfs.FS {
	disk := crashfs.New()
	check(t, errors.Join(disk.MkdirAll(testDir), disk.SyncDir("/")))
	return disk
}

// optionsOn gives files that hold four frames of one block.
func optionsOn(disk *crashfs.FS) Options {
	return Options{FS: disk, Dir: testDir, FileBytes: 5 * block, SpareFiles: 2, CacheBytes: 3000, Logger: slog.New(slog.DiscardHandler)}
}

func open(t testing.TB, disk *crashfs.FS, checkpointIndex uint64) *Journal {
	t.Helper()
	j, err := Open(optionsOn(disk), checkpointIndex)
	check(t, err)
	return j
}

func command(index, term uint64, size int) *raft.Log {
	data := bytes.Repeat(fmt.Appendf(nil, "%d@%d ", index, term), size)[:size]
	return &raft.Log{Index: index, Term: term, Type: raft.LogCommand, Data: data}
}

// appendEach writes each of the entries first to last in a frame of one block.
func appendEach(t testing.TB, j *Journal, first, last, term uint64) {
	t.Helper()
	for index := first; index <= last; index++ {
		check(t, j.Append([]*raft.Log{command(index, term, 1000)}))
	}
}

func entries(t testing.TB, j *Journal) []*raft.Log {
	t.Helper()
	var logs []*raft.Log
	for index, last := j.Bounds(); index <= last && last > 0; index++ {
		found := new(raft.Log)
		check(t, j.GetLog(index, found))
		data, err := j.Data(found)
		check(t, err)
		found.Data = data
		logs = append(logs, found)
	}
	return logs
}

func describe(logs []*raft.Log) string {
	var words []string
	for _, entry := range logs {
		words = append(words, fmt.Sprintf("%d@%d", entry.Index, entry.Term))
	}
	return strings.Join(words, " ")
}

func wantEntries(t *testing.T, j *Journal, want string) {
	t.Helper()
	if got := describe(entries(t, j)); got != want {
		t.Fatalf("the journal holds %q, want %q", got, want)
	}
}

func livePath(sequence int) string { return fmt.Sprintf("%s/%016d%s", testDir, sequence, liveSuffix) }

// edited returns a copy of disk with one journal file changed.
func edited(t testing.TB, disk *crashfs.FS, sequence int, edit func([]byte) []byte) *crashfs.FS {
	t.Helper()
	disk = disk.Clone()
	data, err := crashfs.ReadFile(disk, livePath(sequence))
	check(t, err)
	check(t, crashfs.WriteFile(disk, livePath(sequence), edit(data)))
	return disk
}

func flip(position int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[position] ^= 0x10
		return data
	}
}

func wantRefusal(t *testing.T, disk *crashfs.FS, want error) {
	t.Helper()
	before, err := crashfs.Files(disk, testDir)
	check(t, err)
	j, err := Open(optionsOn(disk), 0)
	if err == nil {
		t.Fatalf("opened with %q", describe(entries(t, j)))
	}
	if !errors.Is(err, want) || !strings.Contains(err.Error(), liveSuffix) {
		t.Fatalf("got %v, want %v with the file's name", err, want)
	}
	if after, _ := crashfs.Files(disk, testDir); !maps.Equal(before, after) || disk.OpenFiles() > 0 {
		t.Fatal("the refused journal was changed or left open")
	}
}

func TestAGroupOfEntriesTakesOneSync(t *testing.T) {
	disk := newDisk(t)
	j := open(t, disk, 0)
	appendEach(t, j, 1, 1, 1)
	before := disk.Ops()
	check(t, j.Append([]*raft.Log{command(2, 1, 2000), command(3, 1, 0), command(4, 1, 2500)}))
	if disk.Ops() != before+3 || j.BytesAfter(1) != 2*block || j.BytesAfter(0) != 3*block || j.BytesAfter(4) != 0 {
		t.Fatalf("took %d operations and %d bytes", disk.Ops()-before, j.BytesAfter(1))
	}
	if j.Append([]*raft.Log{command(6, 1, 1)}) == nil {
		t.Fatal("appended after a gap")
	}
}

func TestTornLastWriteIsCutOffWithAWarning(t *testing.T) {
	disk := newDisk(t)
	j := open(t, disk, 0)
	appendEach(t, j, 1, 1, 1)
	unwitnessed, err := crashfs.ReadFile(disk, j.witnessPath())
	check(t, err)
	check(t, j.Append([]*raft.Log{command(2, 1, 3000), command(3, 1, 3000)}))
	check(t, crashfs.WriteFile(disk, j.witnessPath(), unwitnessed))
	for name, tear := range map[string]func([]byte) []byte{
		"a sector is missing": flip(3*block + 5),
		"the file ends early": func(data []byte) []byte { return data[:3*block+512] },
	} {
		t.Run(name, func(t *testing.T) {
			var logged bytes.Buffer
			torn := edited(t, disk, 1, tear)
			options := optionsOn(torn)
			options.Logger = slog.New(slog.NewTextHandler(&logged, nil))
			j, err := Open(options, 0)
			check(t, err)
			wantEntries(t, j, "1@1")
			if !strings.Contains(logged.String(), livePath(1)) {
				t.Errorf("logged %q", &logged)
			}
			appendEach(t, j, 2, 2, 2)
			wantEntries(t, open(t, torn.Survivor(0), 0), "1@1 2@2")
		})
	}
}

func TestDamageToAnySyncedWriteIsRefused(t *testing.T) {
	disk := newDisk(t)
	appendEach(t, open(t, disk, 0), 1, 11, 1)
	for sequence, blocks := range map[int]int{1: 5, 2: 5, 3: 4} {
		for position := range blocks * block {
			within := position % block
			if within < fileHeaderBytes || position > block && within%250 == 0 && within <= 1000 {
				wantRefusal(t, edited(t, disk, sequence, flip(position)), storage.ErrCorrupt)
			}
		}
	}
	wantRefusal(t, edited(t, disk, 2, func(data []byte) []byte { return data[:3*block] }), storage.ErrCorrupt)
	wantRefusal(t, edited(t, disk, 3, func([]byte) []byte { return nil }), storage.ErrCorrupt)
	wantRefusal(t, edited(t, disk, 3, func(data []byte) []byte { return data[:3*block] }), storage.ErrCorrupt)
	for _, sequence := range []int{2, 3} {
		missing := disk.Clone()
		check(t, missing.Remove(livePath(sequence)))
		wantRefusal(t, missing, storage.ErrCorrupt)
	}
}

// The indexes leave no gap when a write that replaced entries is lost, so they alone cannot show it.
func TestDamagedReplacementDoesNotBringBackOldEntries(t *testing.T) {
	disk := newDisk(t)
	j := open(t, disk, 0)
	appendEach(t, j, 1, 3, 1)
	appendEach(t, j, 2, 3, 2)
	wantEntries(t, open(t, disk.Clone(), 0), "1@1 2@2 3@2")
	wantRefusal(t, edited(t, disk, 1, flip(4*block+100)), storage.ErrCorrupt)
}

func TestNewerFormatIsRefused(t *testing.T) {
	disk := newDisk(t)
	appendEach(t, open(t, disk, 0), 1, 5, 1)
	wantRefusal(t, edited(t, disk, 2, func(data []byte) []byte {
		data[7] = formatVersion + 1
		seal(data[:fileHeaderBytes-4])
		return data
	}), storage.ErrNewerFormat)
}

func TestRecycledFileDoesNotResurrectEntries(t *testing.T) {
	disk := newDisk(t)
	j := open(t, disk, 0)
	appendEach(t, j, 1, 4, 1)
	check(t, j.Reset())
	disk.Observe(func(op crashfs.Op) {
		if op.Kind == crashfs.Create {
			t.Errorf("%v, although there is a spare", op)
		}
	})
	appendEach(t, j, 1, 1, 2) // The old entries 2 to 4 follow it in the file, whole.
	wantEntries(t, open(t, disk.Survivor(0), 0), "1@2")
}

func TestTrimKeepsTheCheckpointsEntryAndBoundsSpares(t *testing.T) {
	disk := newDisk(t)
	j := open(t, disk, 0)
	appendEach(t, j, 1, 18, 1)
	var trimmed raft.Log
	check(t, j.GetLog(12, &trimmed))
	check(t, j.Trim(16))
	wantEntries(t, j, "13@1 14@1 15@1 16@1 17@1 18@1")
	if _, err := j.Data(&trimmed); !errors.Is(err, raft.ErrLogNotFound) || !errors.Is(j.GetLog(12, &trimmed), raft.ErrLogNotFound) {
		t.Fatalf("a trimmed entry gave %v", err)
	}
	if names, _ := disk.List(testDir); len(names) != 3+optionsOn(disk).SpareFiles {
		t.Fatalf("the folder holds %q", names)
	}
	wantEntries(t, open(t, disk.Clone(), 17), "17@1 18@1")
}

func TestFailedWriteOrSyncIsNeverRetried(t *testing.T) {
	for _, kind := range []crashfs.Kind{crashfs.Write, crashfs.Sync} {
		disk := newDisk(t)
		j := open(t, disk, 0)
		appendEach(t, j, 1, 1, 1)
		disk.FailOnce(func(op crashfs.Op) bool { return op.Kind == kind })
		first := j.Append([]*raft.Log{command(2, 1, 10)})
		before := disk.Ops()
		second := j.Append([]*raft.Log{command(2, 1, 10)})
		if !errors.Is(first, syscall.EIO) || !errors.Is(second, syscall.EIO) || disk.Ops() != before {
			t.Fatalf("a failed %s gave %v, then %v after %d more operations", kind, first, second, disk.Ops()-before)
		}
		wantEntries(t, j, "1@1")
	}
}

func FuzzFrame(f *testing.F) {
	logs := []*raft.Log{command(1, 1, 10), command(2, 1, 0)}
	frame := make([]byte, frameBytes(logs))
	encodeFrame(frame, 0, logs, func(int) {})
	f.Add(frame[frameHeaderBytes:][:2*entryHeaderBytes+10], uint8(2))
	// The checksums are made right, or the fuzzer would never get past them.
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		header := kbin.AppendInt64(kbin.AppendInt64(nil, 0), 1)
		header = kbin.AppendUint32(kbin.AppendUint32(kbin.AppendUint32(header, uint32(count)), uint32(len(body))), checksum(body))
		frame := make([]byte, wholeBlocks(frameHeaderBytes+len(body)))
		copy(frame, slices.Concat(seal(header), body))
		decoded, whole := decodeFrame(frame, 0)
		if !whole {
			return
		}
		var logs []*raft.Log
		for i := range decoded {
			logs = append(logs, &decoded[i])
		}
		again := make([]byte, frameBytes(logs))
		if encodeFrame(again, 0, logs, func(int) {}); !bytes.Equal(again, frame) {
			t.Fatalf("%s encodes differently", describe(logs))
		}
	})
}

// FuzzOpen overwrites part of a journal, which must then be refused or give a prefix of what was written.
func FuzzOpen(f *testing.F) {
	intact := newDisk(f)
	written := open(f, intact, 0)
	appendEach(f, written, 1, 7, 1)
	want := entries(f, written)
	f.Add(true, uint16(block+20), []byte{0xff, 0xff})
	f.Add(false, uint16(3*block), []byte{0})
	f.Fuzz(func(t *testing.T, older bool, position uint16, with []byte) {
		sequence := map[bool]int{true: 1, false: 2}[older]
		j, err := Open(optionsOn(edited(t, intact, sequence, func(data []byte) []byte {
			copy(data[int(position)%len(data):], with)
			return data
		})), 0)
		if errors.Is(err, storage.ErrCorrupt) || errors.Is(err, storage.ErrNewerFormat) {
			return
		}
		check(t, err)
		if got := entries(t, j); len(got) < 4 || !sameEntries(got, want[:len(got)]) {
			t.Fatalf("opened with %q", describe(got))
		}
	})
}
