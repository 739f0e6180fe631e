package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
)

// A witness is a file of one sector or less, overwritten in place:
//
//	version(1) numbers(3*8) crc(4)
const (
	witnessVersion = 1
	witnessBytes   = 29
)

// Testimony says how far a log had been synced. What its numbers mean is the log's affair.
type Testimony [3]uint64

// Witness tells a log that has lost its end from one whose last write was torn, which the log alone cannot.
// It is written only after the log's sync, so a crash can leave it behind the log, but never ahead.
type Witness struct{ File }

// OpenWitness makes the file if it is missing.
func OpenWitness(fsys FS, path string) (Witness, error) {
	file, err := fsys.Open(path, Create)
	return Witness{file}, err
}

// Record does not sync.
func (w Witness) Record(said Testimony) error {
	encoded := append(make([]byte, 0, witnessBytes), witnessVersion)
	for _, number := range said {
		encoded = binary.BigEndian.AppendUint64(encoded, number)
	}
	_, err := w.WriteAt(binary.BigEndian.AppendUint32(encoded, crc32.ChecksumIEEE(encoded)), 0)
	return err
}

// ReadWitness reports a file that is missing or damaged as not sound, which alone loses nothing.
func ReadWitness(fsys FS, path string) (said Testimony, sound bool, _ error) {
	encoded, err := ReadSmallFile(fsys, path, witnessBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return said, false, nil
	}
	const end = witnessBytes - 4
	if err != nil || len(encoded) < witnessBytes || binary.BigEndian.Uint32(encoded[end:]) != crc32.ChecksumIEEE(encoded[:end]) {
		return said, false, err
	}
	if encoded[0] > witnessVersion {
		return said, false, fmt.Errorf("%s is %w", path, ErrNewerFormat)
	}
	for i := range said {
		said[i] = binary.BigEndian.Uint64(encoded[1+8*i:])
	}
	return said, true, nil
}

// ReadSmallFile returns up to maxBytes from the start of a file.
func ReadSmallFile(fsys FS, path string, maxBytes int64) ([]byte, error) {
	file, err := fsys.Open(path, Existing)
	if err != nil {
		return nil, err
	}
	contents, err := io.ReadAll(io.NewSectionReader(file, 0, maxBytes))
	return contents, errors.Join(err, file.Close())
}
