package journal

import (
	"errors"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/storage/crashfs"
)

func unpaced(int) error { return nil }

func cutAt(size int) func([]byte) []byte { return func(data []byte) []byte { return data[:size] } }

func TestSalvageKeepsWhatFollowsTheCheckpointUpToTheDamage(t *testing.T) {
	disk := newDisk(t)
	appendEach(t, open(t, disk, 0), 1, 7, 1) // Entries 1 to 4 are in file 1, and 5 to 7 in file 2.
	without := func(path string) *crashfs.FS {
		less := disk.Clone()
		check(t, less.Remove(path))
		return less
	}
	unwitnessed := edited(t, disk, 2, flip(3*block+50))
	check(t, unwitnessed.Remove(testDir+"/"+witnessName))
	for name, test := range map[string]struct {
		disk       *crashfs.FS
		checkpoint uint64
		kept       string
		lost       bool
	}{
		"before the checkpoint":      {edited(t, disk, 1, flip(2*block+50)), 3, "4@1 5@1 6@1 7@1", false},
		"at the checkpoint":          {edited(t, disk, 1, flip(4*block+50)), 4, "5@1 6@1 7@1", false},
		"after the checkpoint":       {edited(t, disk, 1, flip(3*block+50)), 1, "2@1", true},
		"at the end of a file":       {edited(t, disk, 1, flip(4*block+50)), 2, "3@1", true},
		"in the last write":          {edited(t, disk, 2, flip(3*block+50)), 5, "6@1", true},
		"in a checkpointed last one": {edited(t, disk, 2, flip(3*block+50)), 7, "", false},
		"and in the witness":         {unwitnessed, 7, "", true},
		"in a header":                {edited(t, disk, 2, flip(25)), 4, "5@1 6@1 7@1", false},
		"a short file":               {edited(t, disk, 2, cutAt(2*block+9)), 3, "4@1 5@1", true},
		"an empty file":              {edited(t, disk, 2, cutAt(0)), 3, "4@1", true},
		"an empty, covered file":     {edited(t, disk, 1, cutAt(0)), 4, "5@1 6@1 7@1", false},
		"no first file":              {without(livePath(1)), 2, "", true},
		"no last file":               {without(livePath(2)), 2, "3@1 4@1", true},
	} {
		t.Run(name, func(t *testing.T) {
			left, err := Salvage(optionsOn(test.disk), test.checkpoint)
			check(t, err)
			options := optionsOn(test.disk)
			options.Dir = "/new"
			check(t, test.disk.MkdirAll(options.Dir))
			check(t, errors.Join(left.CopyTo(options.Dir), left.Close()))
			anew, err := Open(options, test.checkpoint)
			check(t, err)
			if wantEntries(t, anew, test.kept); left.Lost != test.lost || anew.Follows(test.checkpoint) != (test.kept == "") {
				t.Errorf("lost: %v; follows the checkpoint: %v", left.Lost, anew.Follows(test.checkpoint))
			}
		})
	}
}

func TestScrubbedFileTakesNoMoreWritesAndIsTrimmed(t *testing.T) {
	for name, edit := range map[string]func([]byte) []byte{"header": flip(9), "entry": flip(2*block + 50), "short": cutAt(block), "missing": nil} {
		t.Run(name, func(t *testing.T) {
			disk := newDisk(t)
			j := open(t, disk, 0)
			appendEach(t, j, 1, 6, 1)
			damage, err := j.Scrub(unpaced)
			check(t, errors.Join(damage, err))
			if data, _ := crashfs.ReadFile(disk, livePath(2)); edit != nil {
				check(t, crashfs.WriteFile(disk, livePath(2), edit(data)))
			} else {
				check(t, disk.Remove(livePath(2)))
			}
			if damage, err = j.Scrub(unpaced); err != nil || damage == nil || !strings.Contains(damage.Error(), livePath(2)) || j.DamagedBefore() != 7 {
				t.Fatalf("found %v before entry %d, with %v", damage, j.DamagedBefore(), err)
			}
			check(t, j.Trim(7))
			if !open(t, disk.Clone(), 6).Follows(6) || j.DamagedBefore() != 0 {
				t.Fatal("the journal does not go on after entry 6")
			}
			appendEach(t, j, 7, 7, 1)
			wantEntries(t, open(t, disk.Survivor(0), 6), "7@1")
		})
	}
}
