package storage

import (
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
)

// pebbleFormat is pinned: raising it stops older releases from opening the folder, so it
// changes only together with formatVersion.
const pebbleFormat = pebble.FormatTableFormatV6

// Pebble holds only metadata, votes and checkpoints, so it is sized for a small idle broker.
const (
	pebbleCacheBytes    = 8 << 20
	pebbleMemTableBytes = 2 << 20
	pebbleMaxOpenFiles  = 128
)

func openPebble(fsys pebbleFS, dir string, readOnly bool, logger *slog.Logger) (*pebble.DB, error) {
	halt := fsys.halt
	options := &pebble.Options{
		ReadOnly:           readOnly,
		FS:                 fsys,
		FormatMajorVersion: pebbleFormat,
		Logger:             pebbleLogger{logger, halt},
		CacheSize:          pebbleCacheBytes,
		MemTableSize:       pebbleMemTableBytes,
		MaxOpenFiles:       pebbleMaxOpenFiles,
		EventListener: &pebble.EventListener{
			// The read that met the damage fails with an error; by default Pebble would end the process.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				logger.Error("pebble found a damaged file", "file", info.Path, "error", info.Details)
			},
		},
	}
	options.Experimental.FileCacheShards = 1
	var db *pebble.DB
	err := halt.call(func() (err error) {
		db, err = pebble.Open(dir, options)
		return err
	})
	if err != nil {
		return nil, markCorruption(err)
	}
	return db, nil
}

type pebbleLogger struct {
	logger *slog.Logger
	halt   *halt
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error("pebble failed", "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble calls it when it cannot tell what reached the disk.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.halt.stop(fmt.Errorf(format, args...))
}
