// Package backup is the format of the folder that `broker backup` writes: a manifest, and a
// file of record batches for each partition that has any. It is not offered to other programs.
package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	formatVersion    = 1
	manifestName     = "manifest.json"
	maxManifestBytes = 1 << 30
)

// Manifest says what a backup holds. It is written last, so a folder without one is no backup.
type Manifest struct {
	Format         int               `json:"sillage_backup_format"`
	ClusterID      string            `json:"cluster_id"`
	Taken          time.Time         `json:"taken"`
	BrokerDefaults map[string]string `json:"broker_defaults,omitempty"`
	Topics         []Topic           `json:"topics"`
	Groups         []Group           `json:"groups"`
}

// Topic has only the configs that were set on it.
type Topic struct {
	Name       string            `json:"name"`
	Replicas   int               `json:"replicas"`
	Configs    map[string]string `json:"configs,omitempty"`
	Partitions []Partition       `json:"partitions"`
}

// Partition covers the offsets from Start up to End. Those that no batch of its file has are gaps.
type Partition struct {
	Start   int64  `json:"start"`
	End     int64  `json:"end"`
	Records int64  `json:"records"`
	Bytes   int64  `json:"bytes"`
	File    string `json:"file,omitempty"`
	SHA256  string `json:"sha256,omitempty"`
}

// Group is a group's configs and how far it had read.
type Group struct {
	Name    string            `json:"name"`
	Share   bool              `json:"share,omitempty"`
	Configs map[string]string `json:"configs,omitempty"`
	Offsets []Offset          `json:"offsets,omitempty"`
}

// Offset is a committed offset, or a share group's start offset.
type Offset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Metadata  string `json:"metadata,omitempty"`
}

// Begin makes the folder for a backup, or accepts an empty one.
func Begin(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err == nil && len(entries) > 0 {
		err = fmt.Errorf("%s is not empty; each backup needs a folder of its own", dir)
	}
	return err
}

// Finish makes the backup whole, and durable. Every Writer must have been closed.
func Finish(dir string, manifest Manifest) error {
	manifest.Format = formatVersion
	encoded, err := json.MarshalIndent(manifest, "", " ")
	if err != nil {
		return err
	}
	if len(encoded) >= maxManifestBytes {
		return fmt.Errorf("the manifest would have over %d bytes; back up fewer topics at a time", maxManifestBytes)
	}
	path := filepath.Join(dir, manifestName)
	draft := path + ".new"
	if err := os.WriteFile(draft, append(encoded, '\n'), 0o600); err != nil {
		return err
	}
	if err := syncPaths(draft, dir); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncPaths(dir, filepath.Join(dir, ".."))
}

func syncPaths(paths ...string) error {
	for _, path := range paths {
		file, err := os.Open(path)
		if err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Open reads a backup's manifest.
func Open(dir string) (Manifest, error) {
	path := filepath.Join(dir, manifestName)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Manifest{}, fmt.Errorf("%s has no %s: it is not a backup, or the backup did not finish", dir, manifestName)
	}
	if err != nil {
		return Manifest{}, err
	}
	defer func() { _ = file.Close() }()
	encoded, err := io.ReadAll(io.LimitReader(file, maxManifestBytes))
	if err != nil {
		return Manifest{}, err
	}
	manifest, err := decodeManifest(encoded)
	if err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", path, err)
	}
	return manifest, nil
}

func decodeManifest(encoded []byte) (manifest Manifest, _ error) {
	err := json.Unmarshal(bytes.TrimPrefix(encoded, []byte("\ufeff")), &manifest)
	switch {
	case manifest.Format > formatVersion:
		return manifest, fmt.Errorf("the backup has format %d, and this release reads up to %d", manifest.Format, formatVersion)
	case err != nil:
		return manifest, fmt.Errorf("it is not JSON in UTF-8 as a backup writes it: %w", err)
	case manifest.Format < 1:
		return manifest, errors.New("it is not the manifest of a backup")
	}
	for _, topic := range manifest.Topics {
		if len(topic.Partitions) == 0 || topic.Replicas < 1 {
			return manifest, fmt.Errorf("topic %q has no partitions or no replicas", topic.Name)
		}
		for i, p := range topic.Partitions {
			if p.Start < 0 || p.Start > p.End {
				return manifest, fmt.Errorf("partition %d of topic %q cannot run from offset %d to %d", i, topic.Name, p.Start, p.End)
			}
			if (p.File != "" || p.Bytes != 0) && (!filepath.IsLocal(p.File) || filepath.Base(p.File) != p.File) {
				return manifest, fmt.Errorf("partition %d of topic %q names %q, which is not a file of the backup", i, topic.Name, p.File)
			}
		}
	}
	return manifest, nil
}
