package partition

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/log/logtest"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

// newVictim has a full segment and an active one, each with an index and an abort. Every batch has one offset.
func newVictim(t testing.TB) *replica {
	r := newReplica(t)
	r.writeVictim()
	return r
}

func (r *replica) writeVictim() {
	round := func(n int) []protocol.Batch {
		return []protocol.Batch{
			keyed(fmt.Sprintf("a=%d", n)), inTransaction(1, "b=aborted"), keyed("big=" + strings.Repeat("x", 9000)), marker(1, 0, false, 0),
			inTransaction(1, fmt.Sprintf("c=%d", n)), marker(1, 0, true, 0), keyed(fmt.Sprintf("d%d=1", n)),
		}
	}
	r.fillSegment(round(0)...)
	for _, batch := range round(1) {
		check(r.t, r.sendGuarded(batch, NoGuard, math.MaxInt32).Err)
	}
	r.checkpoint()
}

func (r *replica) contents() map[string]string {
	files := map[string]string{}
	for _, name := range r.fileNames() {
		data, err := crashfs.ReadFile(r.disk, name)
		check(r.t, err)
		files[name] = string(data)
	}
	return files
}

func (r *replica) flip(path string, position int) {
	data, err := crashfs.ReadFile(r.disk, path)
	check(r.t, err)
	data[(position+len(data))%len(data)] ^= 1
	check(r.t, crashfs.WriteFile(r.disk, path, data))
}

// harms include each field of a batch that its checksum leaves out.
var harms = map[string]func(r *replica, path string){
	"offset":    func(r *replica, path string) { r.flip(path, 7) },
	"length":    func(r *replica, path string) { r.flip(path, 8) },
	"epoch":     func(r *replica, path string) { r.flip(path, 15) },
	"last byte": func(r *replica, path string) { r.flip(path, -1) },
	"cut short": func(r *replica, path string) { check(r.t, crashfs.WriteFile(r.disk, path, []byte("short"))) },
	"removed":   func(r *replica, path string) { check(r.t, r.files.Remove(path)) },
}

func (r *replica) scrub() []string {
	check(r.t, r.Get(first).Scrub(&log.Bookmark{}, func(int) error { return nil }))
	return slices.Sorted(maps.Keys(r.files.Damaged()))
}

func (r *replica) mender() Mender {
	return r.Mender(r.Get(first), atOnce, func(int) error { return nil })
}

func (r *replica) examine(path string) []log.Damage {
	found, err := r.mender().Examine(r.t.Context(), path)
	check(r.t, err)
	return found
}

// diagnose returns the one segment that a scrub finds, and its damage.
func (r *replica) diagnose() (string, []log.Damage) {
	r.t.Helper()
	suspects := r.scrub()
	if len(suspects) != 1 {
		r.t.Fatalf("the scrub suspects %v", suspects)
	}
	found := r.examine(suspects[0])
	if len(found) == 0 {
		r.t.Fatalf("no damage is found in %s", suspects[0])
	}
	return suspects[0], found
}

func (r *replica) wantSound() {
	r.t.Helper()
	for path := range r.files.Damaged() {
		if found := r.examine(path); len(found) > 0 {
			r.t.Fatalf("there is still damage: %+v", found)
		}
	}
	if suspects := r.scrub(); len(suspects) > 0 {
		r.t.Fatalf("the scrub still suspects %v", suspects)
	}
}

func (r *replica) asPeer() Peer {
	return Peer{log.Peer{Read: r.ReadFile, Blame: r.Suspect}, func() ([]byte, error) { return r.Get(first).Export(), nil }}
}

func (r *replica) consumed() string {
	r.t.Helper()
	contents, err := logtest.Read(r.Get(first), 1<<20)
	check(r.t, err)
	var records []string
	for _, record := range contents.Records {
		records = append(records, fmt.Sprintf("%d:%s", record.Offset, record.Key))
	}
	return strings.Join(records, " ")
}

func TestEachHarmToEachFileIsFoundAndUndone(t *testing.T) {
	r, healthy := newVictim(t), newVictim(t)
	want := healthy.contents()
	if len(want) != 6 || len(r.scrub()) > 0 {
		t.Fatalf("the sample has the files %v, and the suspects %v", r.fileNames(), r.scrub())
	}
	for path := range want {
		for name, harm := range harms {
			// Without a peer, all but the batches can be derived.
			for _, peers := range [][]Peer{{healthy.asPeer()}, nil} {
				if peers == nil && filepath.Ext(path) == ".log" {
					continue
				}
				harm(r, path)
				_, found := r.diagnose()
				if err := r.mender().Restore(t.Context(), found, peers); err != nil || found[0].Path != path || !maps.Equal(r.contents(), want) {
					t.Fatalf("%s, %s, with %d peers: found %+v, and the repair gave %v", path, name, len(peers), found, err)
				}
				r.wantSound()
			}
		}
	}
}

func TestReplicasThatAreAllDamagedMakeOneSoundFile(t *testing.T) {
	r, other, third := newVictim(t), newVictim(t), newVictim(t)
	want, path := r.contents(), r.fileNames()[2]
	r.flip(path, 5000)
	other.flip(path, 5000)
	third.flip(path, 65)
	third.flip(path, -1)
	_, found := r.diagnose()
	if err := r.mender().Restore(t.Context(), found, []Peer{other.asPeer()}); err == nil || len(other.files.Damaged()) != 1 {
		t.Fatalf("from a peer with the same damage the repair gave %v, and that suspects %v", err, other.files.Damaged())
	}
	check(t, r.mender().Restore(t.Context(), found, []Peer{other.asPeer(), third.asPeer()}))
	if !maps.Equal(r.contents(), want) {
		t.Fatal("the files are not as they were written")
	}
}

func TestActiveSegmentIsReplacedUnderAppendsAndReaders(t *testing.T) {
	r, healthy := newVictim(t), newVictim(t)
	pinned, err := r.Get(first).Read(7, 100, true)
	check(t, err)
	defer pinned.Release()
	r.flip(r.fileNames()[5], 5000)
	_, found := r.diagnose()
	appendOne := func(int) error {
		if _, end := r.Get(first).Bounds(); end > 14 {
			return nil
		}
		return errors.Join(r.sendGuarded(keyed("e=1"), NoGuard, math.MaxInt32).Err, healthy.sendGuarded(keyed("e=1"), NoGuard, math.MaxInt32).Err)
	}
	check(t, r.Mender(r.Get(first), atOnce, appendOne).Restore(t.Context(), found, []Peer{healthy.asPeer()}))
	r.wantSound()
	if data, err := pinned.AppendTo(nil); err != nil || !protocol.Batch(data).ChecksumOK() || !maps.Equal(r.contents(), healthy.contents()) {
		t.Fatalf("the reader got %v, or the replicas differ", err)
	}
	if got := loadReplica(t, r.disk.Survivor(1)).consumed(); !strings.HasSuffix(got, "13:d1 14:e") {
		t.Fatalf("after a power cut the log is %s", got)
	}
}

func TestReadsGoAroundKnownDamage(t *testing.T) {
	for _, position := range []int{7, 8, 15, 100} {
		r := newVictim(t)
		path := r.fileNames()[2]
		batches := batchtest.Split([]byte(r.contents()[path]))
		r.flip(path, len(batches[0])+len(batches[1])+position)
		r.flip(r.fileNames()[1], 0)
		r.diagnose()
		for offset, want := range []int{2, 1, 0, 4, 3, 2, 1, 7} {
			read, err := r.Get(first).Read(int64(offset), 1<<20, true)
			if want == 0 {
				wantError(t, err, kerr.KafkaStorageError)
				continue
			}
			check(t, err)
			data, err := r.Get(first).Contents(nil, read, int64(offset))
			if read.Release(); err != nil || len(batchtest.Split(data)) != want {
				t.Fatalf("with byte %d flipped, offset %d gave %d bytes and %v", position, offset, len(data), err)
			}
		}
	}
}

func TestReadersThatMeetDamageSuspectIt(t *testing.T) {
	r := newVictim(t)
	names := r.fileNames()
	aborts, index, batches := names[0], names[1], names[2]
	consume := func() error { _, err := logtest.Read(r.Get(first), 1<<20); return err }
	load := func() error { _, err := r.Get(first).NextRecord(0); return err }
	checkAll := func() error { return r.Get(first).Check(0, 14) }
	clean := func() error { _, err := r.Clean(r.Get(first), r.cleaningAt(0), atOnce); return err }
	for i, test := range []struct {
		path     string
		position int
		meet     func() error
	}{{aborts, 15, consume}, {aborts, 15, clean}, {index, 23, consume}, {batches, 7, consume}, {batches, 65, load}, {batches, 15, clean}, {names[5], -1, checkAll}} {
		r.flip(test.path, test.position)
		if err := test.meet(); err == nil || len(r.files.Damaged()) != 1 || !slices.Equal(r.fileNames(), names) {
			t.Fatalf("case %d gave %v, the suspects %v and the files %v", i, err, r.files.Damaged(), r.fileNames())
		}
		r.flip(test.path, test.position)
		r.wantSound()
	}
}

func TestDamageIsNotCopied(t *testing.T) {
	source, healthy := newVictim(t), newVictim(t)
	rows, err := source.table.Rows()
	check(t, err)
	want := healthy.contents()
	for _, path := range source.fileNames()[3:] {
		for name, harm := range harms {
			harm(source, path)
			r := newReplica(t)
			_, err := r.Pull(rows, source.ReadFile)
			if damaged, ok := errors.AsType[*storage.DamagedSourceError](err); ok {
				source.Suspect(damaged.Name)
			}
			suspects := slices.Collect(maps.Keys(source.files.Damaged()))
			if err == nil || len(suspects) != 1 {
				t.Fatalf("%s, %s: the copy gave %v, and its source suspects %v", path, name, err, suspects)
			}
			if r.pull(healthy); !maps.Equal(r.contents(), want) {
				t.Fatalf("%s, %s: the copy from another source differs", path, name)
			}
			check(t, source.mender().Restore(t.Context(), source.examine(suspects[0]), []Peer{healthy.asPeer()}))
			source.wantSound()
		}
	}
}

func TestReplicaThatCleanedDifferentlyTakesItsPeersSegments(t *testing.T) {
	for _, cleans := range []string{"itself", "peer", "both"} {
		r, other := newVictim(t), newVictim(t)
		for _, each := range []*replica{r, other} {
			each.fillSegment(keyed("a"))
			check(t, each.send(first, keyed("z=1")).Err)
		}
		if cleans != "peer" {
			r.cleanAt(0)
		}
		if cleans != "itself" {
			other.cleanAt(0)
			other.cleanAt(1000) // The tombstone goes.
		}
		other.fileNames()
		names := r.fileNames()
		r.flip(names[slices.IndexFunc(names, func(name string) bool { return filepath.Ext(name) == ".log" })], 7)
		path, found := r.diagnose()
		if r.mender().Restore(t.Context(), found, []Peer{other.asPeer()}) == nil {
			t.Fatalf("cleaned by %s: the peer has a file of the same name", cleans)
		}
		check(t, r.mender().Replace(path, other.asPeer()))
		r.wantSound()
		if files := r.fileNames(); len(files) != len(other.fileNames()) {
			t.Fatalf("cleaned by %s: the files are %v, and the peer's %v", cleans, files, other.fileNames())
		}
		if got := loadReplica(t, r.disk.Survivor(1)).consumed(); got != other.consumed() {
			t.Fatalf("cleaned by %s: got %s, want %s", cleans, got, other.consumed())
		}
	}
}

func TestScrubGoesOnFromItsBookmark(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(batchtest.New(1<<20, 1), batchtest.New(1<<20, 1), batchtest.New(1<<20, 1))
	r.flip(r.fileNames()[1], 15)
	var at log.Bookmark
	stops, errStop := 0, errors.New("the broker stops")
	for r.Get(first).Scrub(&at, func(bytes int) error { return map[bool]error{true: errStop}[bytes > 1<<20] }) != nil && stops < 10 {
		stops++
	}
	if stops != 2 || len(r.files.Damaged()) != 1 {
		t.Fatalf("after %d stops the suspects are %v", stops, r.files.Damaged())
	}
}

func TestGapsOfARestoreAreNoDamage(t *testing.T) {
	r := newReplica(t)
	for _, batch := range []protocol.Batch{
		protocol.GapBatch(0, 5), batchtest.New(300<<10, 1), inTransaction(1, "a=aborted"), protocol.GapBatch(7, 9), marker(1, 0, false, 0),
	} {
		check(t, r.sendGuarded(batch, NoGuard, math.MaxInt32).Err)
	}
	check(t, r.Get(first).Check(0, 10))
	r.files.Suspect(r.fileNames()[0])
	r.wantSound()
}

func TestCleaningTellsASuspectFromDamage(t *testing.T) {
	r := newVictim(t)
	path := r.fileNames()[0]
	path = strings.TrimSuffix(path, filepath.Ext(path)) + ".log"
	clean := func() error {
		_, err := r.Clean(r.Get(first), r.cleaningAt(0), atOnce)
		return err
	}
	r.files.Suspect(path)
	if err := clean(); !errors.Is(err, log.ErrUnexamined) {
		t.Fatalf("a suspect gave %v", err)
	}
	r.flip(path, 7)
	r.examine(path)
	if err := clean(); !errors.Is(err, storage.ErrCorrupt) || errors.Is(err, log.ErrUnexamined) {
		t.Fatalf("damage gave %v", err)
	}
	r.flip(path, 7)
	r.wantSound()
	check(t, clean())
}

func TestScrubSkipsWhatRetentionHasRemoved(t *testing.T) {
	r := newVictim(t)
	trim := sync.OnceFunc(func() {
		check(t, r.trim(Trim{ID: first, Offset: 7}).Err)
		r.checkpoint()
		check(t, r.Sweep())
	})
	check(t, r.Get(first).Scrub(&log.Bookmark{}, func(int) error { trim(); return nil }))
	if suspects := r.files.Damaged(); len(suspects) > 0 || len(r.fileNames()) != 3 {
		t.Fatalf("the scrub suspects %v, of %v", suspects, r.fileNames())
	}
}

func TestPartitionDeletedAsItIsExaminedIsNotDamaged(t *testing.T) {
	r := newVictim(t)
	path := r.fileNames()[2]
	remove := sync.OnceFunc(func() {
		check(t, r.close(first, r.Revision()).Err)
		r.checkpoint()
		check(t, r.Sweep())
	})
	thenRemove := func(change func() error) error {
		defer remove()
		return change()
	}
	if found, err := r.Mender(r.Get(first), thenRemove, nil).Examine(t.Context(), path); len(found) > 0 || err == nil {
		t.Fatalf("found %+v, with the error %v", found, err)
	}
}

func TestSalvageGivesUpOnlyWhatIsDamaged(t *testing.T) {
	const whole = "0:a 2:big 4:c 6:d0 7:a 9:big 11:c 13:d1 14:e"
	inBatch := func(n, position int) func(*replica, string) {
		return func(r *replica, path string) {
			r.flip(path, len(slices.Concat(batchtest.Split([]byte(r.contents()[path]))[:n]...))+position)
		}
	}
	for name, test := range map[string]struct {
		file          int
		harm          func(*replica, string)
		givenUp, gone string
	}{
		"a record":            {2, inBatch(2, 100), "[{2 2}]", "2:big "},
		"an offset":           {2, inBatch(2, 7), "[]", ""},
		"an epoch":            {5, inBatch(2, 15), "[]", ""},
		"an abort's marker":   {2, inBatch(3, 65), "[{3 3}]", ""},
		"a commit's marker":   {2, inBatch(5, 65), "[{5 5}]", ""},
		"the very last batch": {5, harms["last byte"], "[{13 13}]", "13:d1 "},
		"a whole file":        {5, harms["removed"], "[{7 13}]", "7:a 9:big 11:c 13:d1 "},
	} {
		r := newVictim(t)
		path := r.fileNames()[test.file]
		test.harm(r, path)
		for _, dryRun := range []bool{true, false} {
			before := r.contents()
			givenUp, err := Salvager{r.Set}.Salvage(t.Context(), first, path, dryRun)
			if err != nil || fmt.Sprint(givenUp) != test.givenUp || maps.Equal(before, r.contents()) != dryRun {
				t.Fatalf("%s, dry run %v: gave up %v, with %v", name, dryRun, givenUp, err)
			}
		}
		r = loadReplica(t, r.disk.Survivor(1))
		check(t, r.sendGuarded(keyed("e=1"), NoGuard, math.MaxInt32).Err)
		if got, want := r.consumed(), strings.Replace(whole, test.gone, "", 1); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		r.checkpoint()
		stored, err := ReadStored(r.disk, stateDir, r.table)
		check(t, err)
		_, err = log.Verify(t.Context(), stored[0].Segments, stored[0].EpochAt, func(damage log.Damage) { t.Errorf("%s: %+v is left", name, damage) })
		check(t, err)
	}
}
