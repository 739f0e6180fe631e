package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"path/filepath"

	"github.com/sillage-io/sillage/storage"
)

// A broker with peers keeps a copy of its identity outside the database, so that it finds them again without one.
// The file is the identity's record after its checksum.
const (
	identityFileName = "sillage.identity"
	maxIdentityBytes = 1 << 20
)

func (id identity) hasPeers() bool { return len(id.Addresses) > 1 }

// readIdentityCopy returns the zero identity if there is no sound copy.
func readIdentityCopy(fsys storage.FS, dataDir string) (copied identity, _ error) {
	sealed, err := storage.ReadSmallFile(fsys, filepath.Join(dataDir, identityFileName), maxIdentityBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return copied, nil
	}
	if err != nil || len(sealed) < 4 || binary.BigEndian.Uint32(sealed) != crc32.ChecksumIEEE(sealed[4:]) {
		return copied, err
	}
	err = storage.DecodeJSON(sealed[4:], identityVersion, identityFileName, &copied)
	return copied, err
}

// keepCopy writes the copy if it is missing, damaged or out of date. The caller holds s.mu.
func (s *identityStore) keepCopy() error {
	copied, err := readIdentityCopy(s.folder.FS, s.folder.Path)
	record := storage.EncodeJSON(identityVersion, s.stored)
	if err != nil || !copied.hasPeers() && !s.stored.hasPeers() || bytes.Equal(storage.EncodeJSON(identityVersion, copied), record) {
		return err
	}
	return storage.WriteSmallFile(s.folder.FS, s.folder.Path, identityFileName, append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(record)), record...))
}

func (s *identityStore) checkCopy() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keepCopy()
}

// HasPeers reports whether a data folder, whose database may be unreadable, knows of other brokers.
func HasPeers(fsys storage.FS, dataDir string) (bool, error) {
	copied, err := readIdentityCopy(fsys, dataDir)
	return copied.hasPeers(), err
}
