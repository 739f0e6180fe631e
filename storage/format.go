package storage

import (
	"bytes"
	"fmt"
	"hash/crc32"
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
	// FormatFileName is in every data folder.
	FormatFileName = "sillage.format"
	formatVersion  = 1
	formatPrefix   = "sillage-format "
	maxFormatBytes = 4096
)

// ErrFormatFile marks a format file that is damaged or missing.
var ErrFormatFile = fmt.Errorf("%w: %s", ErrCorrupt, FormatFileName)

func encodeFormat(id string) []byte {
	body := fmt.Appendf(nil, "%s%d\nid %s\n", formatPrefix, formatVersion, id)
	return fmt.Appendf(body, "crc32 %08x\n", crc32.ChecksumIEEE(body))
}

func decodeFormat(contents []byte) (id string, err error) {
	first, rest, _ := strings.Cut(string(contents), "\n")
	second, _, _ := strings.Cut(rest, "\n")
	id = strings.TrimPrefix(second, "id ")
	// A checksum that fits this release's version shows a flipped bit in the number.
	if number, ok := strings.CutPrefix(first, formatPrefix); ok && !bytes.HasSuffix(encodeFormat(id), []byte(" "+strconv.Itoa(formatVersion)+"\n"+rest)) {
		if version, err := strconv.ParseUint(number, 10, 64); err == nil && version > formatVersion {
			return "", fmt.Errorf("%w: it has format version %d and this release reads up to %d; run the release that wrote it",
				ErrNewerFormat, version, formatVersion)
		}
	}
	if id == "" || !bytes.Equal(contents, encodeFormat(id)) {
		return "", fmt.Errorf("%w is not a valid format file", ErrFormatFile)
	}
	return id, nil
}

func readFormat(fsys FS, dir string) (id string, err error) {
	contents, err := ReadSmallFile(fsys, filepath.Join(dir, FormatFileName), maxFormatBytes)
	if err != nil {
		return "", err
	}
	return decodeFormat(contents)
}
