package log

import (
	"testing"
	"time"

	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

// waitingFS holds up the creation of one file, as a full disk does.
type waitingFS struct {
	storage.FS
	path          string
	waiting, room chan struct{}
}

func (w waitingFS) Open(name string, mode storage.Mode) (storage.File, error) {
	if name == w.path {
		select {
		case w.waiting <- struct{}{}:
			<-w.room
		case <-w.room:
		}
	}
	return w.FS.Open(name, mode)
}

func TestReadsGoOnWhileANewFileWaitsForSpace(t *testing.T) {
	fsys := waitingFS{crashfs.New(), "/new", make(chan struct{}), make(chan struct{})}
	files := NewFiles(fsys, 8)
	write := func(file storage.File) error {
		_, err := file.WriteAt([]byte("x"), 0)
		return err
	}
	check(t, files.with("/old", storage.Create, write))
	created, read := make(chan error, 1), make(chan error, 1)
	go func() { created <- files.with(fsys.path, storage.Create, write) }()
	<-fsys.waiting
	go func() { read <- files.ReadAt("/old", make([]byte, 1), 0) }()
	select {
	case err := <-read:
		check(t, err)
	case <-time.After(time.Minute):
		t.Error("the read waits for the new file")
	}
	close(fsys.room)
	check(t, <-created)
}
