package partition

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/storage"
)

// ReadFile returns a part of a partition's file, for another replica.
func (s *Set) ReadFile(name string, position int64, length int) ([]byte, error) {
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%q is not a partition's file", name)
	}
	path, data := filepath.Join(s.dir, name), make([]byte, length)
	err := s.files.ReadAt(path, data, position)
	if err != nil {
		if p := s.Holder(path); p != nil {
			p.log.SuspectAfter(filepath.Base(name), position+int64(length), err)
		}
	}
	return data, err
}

// Pull copies and syncs what this replica lacks of the files behind another's checkpoint.
// It returns that checkpoint's rows, with the segments that this replica keeps, and whatever is unneeded marked for Sweep.
func (s *Set) Pull(rows []storage.Row, read func(name string, position int64, length int) ([]byte, error)) ([]storage.Row, error) {
	var kept []storage.Row
	var unsynced log.Unsynced
	discard := func(name string) {
		kept = append(kept, storage.Row{Key: []byte(trashTable + "/" + name), Value: []byte{formatVersion}})
	}
	needed := map[string]bool{}
	for _, row := range rows {
		if !strings.HasPrefix(string(row.Key), trashTable+"/") {
			kept = append(kept, row)
		}
		if !strings.HasPrefix(string(row.Key), partitionTable+"/") {
			continue
		}
		theirs, err := decodeRecord(row.Value)
		if err != nil {
			return nil, err
		}
		folder := folderName(theirs.id, theirs.generation)
		needed[folder] = true
		if theirs.arriving {
			continue
		}
		pulled, err := s.pullPartition(theirs, read, &unsynced)
		if err != nil {
			return nil, err
		}
		kept[len(kept)-1].Value = s.newPartition(theirs).encode(pulled)
		strays, err := s.files.Strays(s.folder(theirs.id, theirs.generation), pulled)
		if err != nil {
			return nil, err
		}
		for _, name := range strays {
			discard(filepath.Join(folder, name))
		}
	}
	folders, err := s.files.List(s.dir)
	if err != nil {
		return nil, err
	}
	for _, folder := range folders {
		if !needed[folder] {
			discard(folder)
		}
	}
	return kept, s.files.Sync(&unsynced)
}

func (s *Set) pullPartition(theirs record, read log.Source, unsynced *log.Unsynced) (log.State, error) {
	dir := s.folder(theirs.id, theirs.generation)
	if s.pulls[dir] == nil {
		have, err := s.storedLog(theirs.id, theirs.generation)
		if err != nil {
			return log.State{}, err
		}
		s.pulls[dir] = log.NewCopy(s.files, dir, have)
		if served := s.Get(theirs.id); served != nil && served.generation == theirs.generation {
			if err := served.log.FlushIndex(); err != nil {
				return log.State{}, err
			}
			s.pulls[dir].Keep(served.log.State())
		}
	}
	goal := s.pulls[dir].Goal(theirs.log)
	if err := fetch(s.pulls[dir], goal, theirs, read); err != nil {
		return log.State{}, err
	}
	s.pulls[dir].Flush(goal, unsynced)
	return goal, nil
}

// storedLog returns what the last checkpoint holds of one stay of a partition.
func (s *Set) storedLog(id ID, generation uint64) (log.State, error) {
	encoded, err := s.table.Sub(partitionTable).Get(id.String())
	if encoded == nil {
		return log.State{}, err
	}
	stored, err := decodeRecord(encoded)
	if err != nil || stored.generation != generation {
		return log.State{}, err
	}
	return stored.log, nil
}
