package storage

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
)

// CheckStopped says why path is not the data folder of a stopped broker, if it is not. It changes nothing.
func CheckStopped(fsys FS, path string) error {
	_, lock, err := lockStopped(fsys, path)
	if err == nil {
		err = lock.Close()
	}
	if err != nil {
		return fmt.Errorf("data folder %s: %w", filepath.Clean(path), err)
	}
	return nil
}

func lockStopped(fsys FS, path string) (id string, lock io.Closer, err error) {
	if id, err = inspect(fsys, path); err != nil {
		return "", nil, err
	} else if id == "" {
		return "", nil, errors.New("it does not exist, or holds no broker's data")
	}
	if lock, err = fsys.Lock(filepath.Join(path, lockFileName)); errors.Is(err, ErrInUse) {
		return "", nil, fmt.Errorf("%w; stop that broker first", ErrInUse)
	}
	return id, lock, err
}
