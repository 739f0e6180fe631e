// Package storage is the floor under everything that the broker keeps: one
// file-system interface, the data folder with its format version, and Pebble.
//
// It is not offered to other programs.
package storage

import (
	"errors"
	"io"
)

// BlockSize is the alignment of offsets, lengths and memory for files opened with Direct.
const BlockSize = 4096

// ErrCorrupt marks stored bytes that are not what was written.
var ErrCorrupt = errors.New("stored data is damaged")

// ErrNewerFormat marks data written by a later release, which is never touched.
var ErrNewerFormat = errors.New("written in a newer format")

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
	SendTo(w io.Writer, offset, length int64) error
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the contents and the size durable.
	Sync() error
	// StartWriteback hints that a range will be synced later. It promises nothing.
	StartWriteback(offset, length int64)
	// DropCache hints that a range will not be read soon.
	DropCache(offset, length int64)
}
