package storage

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"strconv"
	"strings"
)

// The format file is three lines of text:
//
//	sillage-format 1
//	id 0b7c5f0e-6f4e-4c53-9d0e-3f6f1f6a2b1d
//	crc32 5d41402a
//
// Every later format keeps the first line's shape, so that any release can tell a newer folder.
const (
	formatFileName = "sillage.format"
	formatVersion  = 1
	formatPrefix   = "sillage-format "
	maxFormatBytes = 4096
)

func encodeFormat(id string) []byte {
	body := fmt.Appendf(nil, "%s%d\nid %s\n", formatPrefix, formatVersion, id)
	return fmt.Appendf(body, "crc32 %08x\n", crc32.ChecksumIEEE(body))
}

func decodeFormat(contents []byte) (id string, err error) {
	first, rest, _ := strings.Cut(string(contents), "\n")
	if number, ok := strings.CutPrefix(first, formatPrefix); ok {
		if version, err := strconv.ParseUint(number, 10, 64); err == nil && version > formatVersion {
			return "", fmt.Errorf("%w: it has format version %d and this release reads up to %d; run the release that wrote it",
				ErrNewerFormat, version, formatVersion)
		}
	}
	second, _, _ := strings.Cut(rest, "\n")
	id = strings.TrimPrefix(second, "id ")
	if id == "" || !bytes.Equal(contents, encodeFormat(id)) {
		return "", fmt.Errorf("%w: %s is not a valid format file", ErrCorrupt, formatFileName)
	}
	return id, nil
}

func readFormat(fsys FS, dir string) (id string, err error) {
	file, err := fsys.Open(filepath.Join(dir, formatFileName), Existing)
	if err != nil {
		return "", err
	}
	contents, err := io.ReadAll(io.NewSectionReader(file, 0, maxFormatBytes))
	if err := errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	return decodeFormat(contents)
}
