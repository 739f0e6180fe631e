package partition

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/storage"
)

// ReadLoose is ReadStored with no checkpoint to go by: it knows only what the segments in dir show.
func ReadLoose(ctx context.Context, fsys storage.FS, dir string) (all []Stored, _ error) {
	names, err := fsys.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range names {
		id, ok := parseFolderName(name)
		if !ok {
			continue
		}
		found := Stored{ID: id, Dir: filepath.Join(dir, name)}
		if found.Segments, err = log.Loose(ctx, fsys, found.Dir); err != nil {
			return nil, err
		}
		for _, segment := range found.Segments {
			found.Start, found.End = found.Segments[0].BaseOffset, max(found.End, segment.End)
		}
		if len(found.Segments) > 0 {
			all = append(all, found)
		}
	}
	return all, nil
}

func parseFolderName(name string) (id ID, ok bool) {
	topic, rest, _ := strings.Cut(name, "-")
	number, _, _ := strings.Cut(rest, ".")
	decoded, err := hex.DecodeString(topic)
	index, indexErr := strconv.ParseInt(number, 10, 32)
	if err != nil || indexErr != nil || len(decoded) != len(id.Topic) {
		return id, false
	}
	return ID{Topic: [16]byte(decoded), Index: int32(index)}, true
}
