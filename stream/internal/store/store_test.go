package store

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/expect"
)

var must = expect.NoError

func open(t *testing.T, dir string) *Folder {
	t.Helper()
	folder, err := Open(Config{Dir: dir, Worker: "w", Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return folder
}

func stateOf(t *testing.T, folder *Folder, partition int32) *State {
	t.Helper()
	state, err := folder.State(ID{Partition: partition})
	must(t, err)
	return state
}

func wantContent(t *testing.T, state *State, offset int64, want ...string) {
	t.Helper()
	var got []string
	must(t, state.Scan(nil, nil, func(key, value []byte) bool {
		got = append(got, fmt.Sprintf("%s=%s", key, value))
		return true
	}))
	if at, _ := state.Checkpoint(); at != offset || !slices.Equal(got, want) {
		t.Fatalf("got %q at offset %d, want %q at %d", got, at, want, offset)
	}
}

func TestStatesAreApartAndHoldOnlyWhatWasSaved(t *testing.T) {
	dir := t.TempDir()
	folder := open(t, dir)
	for partition := range int32(3) {
		state := stateOf(t, folder, partition)
		state.Apply([]byte("empty"), []byte{})
		state.Apply([]byte("gone"), []byte("x"))
		state.Apply([]byte("gone"), nil)
		state.Apply([]byte("own"), fmt.Append(nil, partition))
		wantContent(t, state, 0)
		must(t, state.Save(7, time.Now()))
		state.Apply([]byte("aborted"), []byte("x"))
	}
	must(t, folder.Close())

	folder = open(t, dir)
	defer func() { must(t, folder.Close()) }()
	must(t, stateOf(t, folder, 0).Clear())
	kept, err := folder.Prune(func(id ID, _ time.Time) bool { return id.Partition != 2 })
	if err != nil || !slices.Equal(kept, []ID{{Partition: 1}}) || folder.Predecessor != "w" {
		t.Fatalf("kept %v after %q: %v", kept, folder.Predecessor, err)
	}
	wantContent(t, stateOf(t, folder, 0), 0)
	wantContent(t, stateOf(t, folder, 1), 7, "empty=", "own=1")
	wantContent(t, stateOf(t, folder, 2), 0)
}

func TestReadsFindEveryKeyWhileTheFilterIsMadeAgain(t *testing.T) {
	folder := open(t, "")
	defer func() { must(t, folder.Close()) }()
	state := stateOf(t, folder, 0)
	key := func(n int) []byte { return fmt.Append(nil, n) }
	const round = minFilterKeys/4 + 1
	filters := map[*filter]bool{}
	for from := 0; from < 6*round; from += round {
		for n := from; n < from+round; n++ {
			state.Apply(key(n), []byte{})
		}
		if _, found, err := state.Get(key(from)); found || err != nil {
			t.Fatalf("key %d was found before Save: %v", from, err)
		}
		must(t, state.Save(0, time.Now()))
		for n := 0; n < from+2*round; n += 61 {
			if _, found, err := state.Get(key(n)); found != (n < from+round) || err != nil {
				t.Fatalf("with %d keys, key %d: %t, %v", from+round, n, found, err)
			}
		}
		filters[state.filter] = true
	}
	passed := 0
	for n := range 10_000 {
		if !state.filter.lacks(hashKey(key(-n - 1))) {
			passed++
		}
	}
	if len(filters) < 2 || passed > 500 {
		t.Errorf("there were %d filters, and the last passed %d of 10,000 absent keys", len(filters), passed)
	}
}

func BenchmarkReadOfAnAbsentKey(b *testing.B) {
	folder, err := Open(Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	state, err := folder.State(ID{})
	var keys [][]byte
	for n := range 100_000 {
		state.Apply(fmt.Appendf(nil, "step:count\x00state\x00%d", 2*n), []byte("value"))
		keys = append(keys, fmt.Appendf(nil, "step:count\x00state\x00%d", n*7919%100_000*2+1))
	}
	err = errors.Join(err, state.Save(0, time.Now()))
	for name, read := range map[string]func([]byte) ([]byte, bool, error){"filtered": state.Get, "unfiltered": state.Lookup} {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if _, found, err := read(keys[i%len(keys)]); found || err != nil {
					b.Fatal(found, err)
				}
			}
		})
	}
	if err := errors.Join(err, folder.Close()); err != nil {
		b.Fatal(err)
	}
}

func TestADamagedDatabaseIsThrownAway(t *testing.T) {
	dir := t.TempDir()
	folder := open(t, dir)
	state := stateOf(t, folder, 0)
	state.Apply([]byte("a"), []byte("1"))
	must(t, errors.Join(state.Save(1, time.Now()), folder.Close()))
	tables, err := filepath.Glob(filepath.Join(dir, databaseDir, "*.sst"))
	must(t, err)
	data, err := os.ReadFile(tables[0])
	must(t, err)
	data[3] ^= 1
	must(t, os.WriteFile(tables[0], data, 0o600))

	folder = open(t, dir)
	wantContent(t, stateOf(t, folder, 0), 0)
	must(t, folder.Close())
}

func TestAFolderThatIsNewerOrNotOursIsLeftUntouched(t *testing.T) {
	for name, want := range map[string]string{labelFile: "format version 2", databaseDir: "not a pipeline's"} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(`{"version": 2}`), 0o600))
		if _, err := Open(Config{Dir: dir}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		_ = Remove(dir) // whether or not it complains
		if left, err := os.ReadDir(dir); len(left) != 1 || left[0].Name() != name {
			t.Errorf("the folder has %v (%v)", left, err)
		}
	}
}
