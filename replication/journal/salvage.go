package journal

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/storage"
)

// Salvaged is what is left of a journal that Open refuses. Its entries after the checkpoint are a log that the replica once had.
type Salvaged struct {
	*Journal
	// Lost says that the replica may have acknowledged later entries.
	Lost bool
	// LastSeen is the last entry that there is a trace of.
	LastSeen uint64

	from   uint64 // the first entry after the checkpoint
	broken bool   // whether damage lies between the entries and the place that is being read
}

// Salvage reads past damage, and changes no file. Damage to entries that the checkpoint covers loses nothing.
func Salvage(options Options, checkpointIndex uint64) (*Salvaged, error) {
	s := &Salvaged{Journal: &Journal{options: options}, from: checkpointIndex + 1}
	s.failure = errors.New("a salvaged journal is only read")
	if err := s.read(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Salvaged) read() error {
	names, err := s.options.FS.List(s.options.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range names {
		number, live := strings.CutSuffix(name, liveSuffix)
		if sequence, err := strconv.ParseUint(number, 10, 64); live && err == nil {
			if err := s.readFile(filepath.Join(s.options.Dir, name), sequence); err != nil {
				return err
			}
		}
	}
	said, sound, err := storage.ReadWitness(s.options.FS, s.witnessPath())
	s.LastSeen = max(s.LastSeen, said[2])
	s.Lost = !sound || (s.broken || s.checkReaches(said) != nil) && s.LastSeen >= s.from
	return err
}

func (s *Salvaged) readFile(path string, sequence uint64) error {
	opened, err := s.options.FS.Open(path, storage.Direct)
	if err != nil {
		return err
	}
	f := &file{File: opened, path: path, end: storage.BlockSize}
	s.files = append(s.files, f)
	size, err := f.Size()
	if err != nil {
		return err
	}
	in := scanner{file: f, sizeBytes: size / storage.BlockSize * storage.BlockSize}
	start, err := in.at(0, 2*storage.BlockSize)
	if err != nil {
		return err
	}
	var known bool
	f.fileHeader, known = mendHeader(start)
	if f.sequence = sequence; !known {
		s.broken, f.end = true, 0
		return nil
	}
	if n := len(s.files); n > 1 && f.checkContinues(s.files[n-2]) != nil {
		s.broken = true
	}
	s.arriveAt(f.firstIndex)
	for position := f.end; position < in.sizeBytes; {
		logs, sizeBytes, err := in.frameAt(position, f.salt)
		if err != nil {
			return err
		}
		if logs != nil {
			s.addWrite(f, position, sizeBytes, logs)
		}
		position = max(f.end, position+storage.BlockSize)
	}
	return nil
}

// mendHeader decodes the header at the start of a file, and undoes one flipped bit in it.
// In so few bytes, the checksum tells which.
func mendHeader(start []byte) (fileHeader, bool) {
	header, err := decodeFileHeader(start)
	if err == nil || len(start) < fileHeaderBytes {
		return header, err == nil
	}
	block := make([]byte, fileHeaderBytes)
	for bit := range 8 * fileHeaderBytes {
		copy(block, start)
		block[bit/8] ^= 1 << (bit % 8)
		if header, err := decodeFileHeader(block); err == nil {
			return header, true
		}
	}
	return fileHeader{}, false
}

func (s *Salvaged) addWrite(in *file, position int64, sizeBytes int, logs []raft.Log) {
	s.broken = s.broken || position != in.end
	in.end, s.LastSeen = position, max(s.LastSeen, logs[len(logs)-1].Index)
	if s.arriveAt(logs[0].Index); s.broken {
		in.end += int64(sizeBytes)
		return
	}
	added := s.addFrame(in, sizeBytes, logs[0].Index)
	for i := range logs {
		s.addEntry(added, &logs[i], false)
	}
}

// arriveAt notes that what comes next starts at index, and replaces any entries from there on.
func (s *Salvaged) arriveAt(index uint64) {
	s.LastSeen = max(s.LastSeen, index-1)
	switch continues := !s.broken && len(s.entries) > 0 && index <= s.nextIndex(); {
	case continues:
		s.startAt(index)
	case index <= s.from:
		s.dropFrom(0)
		s.broken = false
	default:
		s.broken = true
	}
}

// CopyTo writes the entries after the checkpoint as a new journal, in a folder that is empty.
func (s *Salvaged) CopyTo(dir string) error {
	options := s.options
	options.Dir = dir
	to, err := Open(options, 0)
	if err != nil {
		return err
	}
	to.startAt(s.from)
	if _, err = to.roll(s.from); err == nil {
		err = to.testifyToEnd()
	}
	var group []*raft.Log
	groupBytes := 0
	_, last := s.Bounds()
	for index := s.from; index <= last && err == nil; index++ {
		entry := new(raft.Log)
		if err = s.GetLog(index, entry); err == nil {
			entry.Data, err = s.Data(entry)
		}
		group, groupBytes = append(group, entry), groupBytes+len(entry.Data)
		if err == nil && (groupBytes >= maxFrameBytes || index == last) {
			err, group, groupBytes = to.Append(group), nil, 0
		}
	}
	return errors.Join(err, to.SyncWitness(), to.Close())
}
