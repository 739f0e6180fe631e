package log

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"testing"

	"github.com/sillage-io/sillage/storage"
)

// folderSyncs counts syncs on a file system where only the folder "0" is left.
type folderSyncs struct {
	storage.FS
	wholeErr      error
	whole, single atomic.Int64
}

func (f *folderSyncs) SyncAll(dir string) error {
	if dir != "0" {
		return fs.ErrNotExist
	}
	f.whole.Add(1)
	return f.wholeErr
}

func (f *folderSyncs) SyncDir(string) error {
	f.single.Add(1)
	return nil
}

func TestManyFoldersShareOneSync(t *testing.T) {
	const folders = syncAllThreshold + 1
	for _, test := range []struct {
		wholeErr, want error
		single         int64
	}{{nil, nil, 0}, {errors.ErrUnsupported, nil, folders}, {fs.ErrPermission, fs.ErrPermission, 0}} {
		var unsynced Unsynced
		for n := range folders {
			unsynced.AddDir(fmt.Sprint(n))
		}
		counted := &folderSyncs{wholeErr: test.wholeErr}
		err := NewFiles(counted, 8).Sync(&unsynced)
		if !errors.Is(err, test.want) || counted.whole.Load() != 1 || counted.single.Load() != test.single {
			t.Errorf("%+v: got %v after %d whole and %d single syncs", test, err, counted.whole.Load(), counted.single.Load())
		}
	}
}
