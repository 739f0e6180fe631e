// Package storage is the floor under everything that the broker keeps: one
// file-system interface, the data folder with its format version, and Pebble.
//
// It is not offered to other programs.
package storage

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"unsafe"
)

// BlockSize is the alignment of offsets, lengths and memory for files opened with Direct.
const BlockSize = 4096

// ErrCorrupt marks stored bytes that are not what was written.
var ErrCorrupt = errors.New("stored data is damaged")

// ErrNewerFormat marks data written by a later release, which is never touched.
var ErrNewerFormat = errors.New("written in a newer format")

// ErrInUse marks a lock that someone else holds.
var ErrInUse = errors.New("in use by another broker")

// ErrNotHere marks data that this replica never had, and must copy from another.
var ErrNotHere = errors.New("this replica lacks the data")

// DamagedSourceError says that bytes which were read for a copy are not what was written, so another source is needed.
type DamagedSourceError struct {
	// Name is the file's, as the source knows it.
	Name     string
	Position int64
	Cause    error
}

func (e *DamagedSourceError) Error() string {
	return fmt.Sprintf("a copy of %s is damaged from byte %d: %v", e.Name, e.Position, e.Cause)
}

func (e *DamagedSourceError) Unwrap() error { return e.Cause }

// Mode says how a file is opened. Every file is open for reading and writing.
type Mode uint8

const (
	// Existing fails with fs.ErrNotExist when the file is missing.
	Existing Mode = 0
	// Create makes the file when it is missing, and keeps its contents otherwise.
	Create Mode = 1 << iota
	// Direct bypasses the page cache where the file system can.
	Direct
)

// FS is a file system. Nothing is durable until it is synced: contents by
// File.Sync, and names by SyncDir on the folder that holds them.
type FS interface {
	Open(name string, mode Mode) (File, error)
	MkdirAll(dir string) error
	// List returns the names in dir, sorted.
	List(dir string) ([]string, error)
	Rename(from, to string) error
	Link(from, to string) error
	Remove(name string) error
	RemoveAll(name string) error
	SyncDir(dir string) error
	// SyncAll makes every file and name on dir's file system durable, or
	// returns errors.ErrUnsupported.
	SyncAll(dir string) error
	// Lock holds name exclusively until the result is closed or the process ends.
	// It creates name when it is missing, and fails with ErrInUse instead of waiting.
	Lock(name string) (io.Closer, error)
	// Space returns the size of dir's file system and how much of it can still be used.
	Space(dir string) (totalBytes, usableBytes int64, err error)
}

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// WriteVectorAt writes all of parts, one after another, from offset. It may modify parts, but not their bytes.
	WriteVectorAt(parts [][]byte, offset int64) error
	// SendTo copies exactly length bytes from offset to w, with sendfile when w is a socket.
	// A file that ends sooner gives io.ErrUnexpectedEOF. It is not for Direct files.
	SendTo(w io.Writer, offset, length int64) error
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the contents and the size durable.
	Sync() error
	// WriteBack sends a range to the disk and waits for that, where the system can. It makes nothing
	// durable, but an error is one that Sync would have reported.
	WriteBack(offset, length int64) error
	// DropCache hints that a range will not be read soon.
	DropCache(offset, length int64)
}

// AlignedBuffer returns size zeroed bytes that start on a BlockSize boundary, for Direct files.
func AlignedBuffer(size int) []byte {
	buffer := make([]byte, size+BlockSize)
	skip := int(-uintptr(unsafe.Pointer(&buffer[0])) % BlockSize)
	return buffer[skip : skip+size : skip+size]
}

// WriteSmallFile durably replaces a small file, so that a crash leaves the old contents or the new.
func WriteSmallFile(fsys FS, dir, name string, contents []byte) error {
	temporary := filepath.Join(dir, name+".tmp")
	file, err := fsys.Open(temporary, Create)
	if err != nil {
		return err
	}
	err = file.Truncate(0)
	if err == nil {
		_, err = file.WriteAt(contents, 0)
	}
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(temporary, filepath.Join(dir, name)); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}
