package rig

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

type action uint8

const (
	restart action = iota
	cutPower
	open
	closeFile
	write
	truncate
	syncFile
	failSync
	mkdirAll
	rename
	link
	remove
	removeAll
	syncDir
	syncAll
)

// step is one change to the disk. The trace is all of them, and lasts only as long as a test.
type step struct {
	action action
	file   int64 // counts the opens
	number int64 // a mode, an offset, a size or a seed
	name   string
	data   []byte // what is written, or a second name
}

type stepHeader struct {
	Action                          action
	File, Number                    int64
	NameBytes, DataBytes, ZeroBytes uint32
}

// appendTo leaves out the zeros that end the data, which are most of a journal's padded write.
func (s step) appendTo(encoded []byte) []byte {
	data := bytes.TrimRight(s.data, "\x00")
	header := stepHeader{s.action, s.file, s.number, uint32(len(s.name)), uint32(len(data)), uint32(len(s.data) - len(data))}
	encoded, _ = binary.Append(encoded, binary.LittleEndian, header) // Its size is fixed.
	return append(append(encoded, s.name...), data...)
}

// state is what the steps so far have made.
type state struct {
	*crashfs.FS
	files   map[int64]storage.File
	aligned []byte
}

func newState() state { return state{FS: crashfs.New(), files: map[int64]storage.File{}} }

// replay applies a trace, and returns its length without a last step that a kill cut short.
func (s *state) replay(trace io.Reader) (wholeBytes int64, _ error) {
	in := bufio.NewReaderSize(trace, 1<<20)
	for body := []byte(nil); ; {
		var h stepHeader
		err := binary.Read(in, binary.LittleEndian, &h)
		stored := int(h.NameBytes + h.DataBytes)
		if err == nil {
			body = append(body[:0], make([]byte, stored+int(h.ZeroBytes))...)
			_, err = io.ReadFull(in, body[:stored])
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return wholeBytes, nil
		} else if err != nil {
			return 0, err
		}
		// A step that fails now failed in the same way when it was taken.
		_ = s.apply(step{h.Action, h.File, h.Number, string(body[:h.NameBytes]), body[h.NameBytes:]})
		wholeBytes += int64(binary.Size(h) + stored)
	}
}

func (s *state) apply(next step) error {
	switch next.action {
	case restart:
		s.boot(s.Clone())
	case cutPower:
		if next.number == 0 {
			s.boot(s.Synced())
		} else {
			s.boot(s.Survivor(uint64(next.number)))
		}
	case open:
		file, err := s.Open(next.name, storage.Mode(next.number))
		if err != nil {
			return err
		}
		s.files[next.file] = file
	case mkdirAll:
		return s.MkdirAll(next.name)
	case rename:
		return s.Rename(next.name, string(next.data))
	case link:
		return s.Link(next.name, string(next.data))
	case remove:
		return s.Remove(next.name)
	case removeAll:
		return s.RemoveAll(next.name)
	case syncDir:
		return s.SyncDir(next.name)
	case syncAll:
		return s.SyncAll(next.name)
	default:
		return s.applyToFile(s.files[next.file], next)
	}
	return nil
}

func (s *state) boot(disk *crashfs.FS) {
	s.FS = disk
	clear(s.files)
}

func (s *state) applyToFile(file storage.File, next step) error {
	switch next.action {
	case closeFile:
		return file.Close()
	case write:
		if len(next.data) > len(s.aligned) {
			s.aligned = storage.AlignedBuffer(2 * len(next.data))
		}
		_, err := file.WriteAt(s.aligned[:copy(s.aligned, next.data)], next.number)
		return err
	case truncate:
		return file.Truncate(next.number)
	case failSync:
		s.FailOnce(func(op crashfs.Op) bool { return op.Kind == crashfs.Sync })
		return file.Sync()
	case syncFile:
		return file.Sync()
	}
	return fmt.Errorf("the disk's trace has the unknown action %d", next.action)
}
