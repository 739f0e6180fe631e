package storage

import (
	"errors"
	"fmt"
	"path/filepath"
)

// CheckStopped says why path is not the data folder of a stopped broker, if it is not. It changes nothing.
func CheckStopped(fsys FS, path string) error {
	if err := checkStopped(fsys, path); err != nil {
		return fmt.Errorf("data folder %s: %w", filepath.Clean(path), err)
	}
	return nil
}

func checkStopped(fsys FS, path string) error {
	if id, err := inspect(fsys, path); err != nil {
		return err
	} else if id == "" {
		return errors.New("it does not exist, or holds no broker's data")
	}
	lock, err := fsys.Lock(filepath.Join(path, lockFileName))
	if errors.Is(err, ErrInUse) {
		return fmt.Errorf("%w; stop that broker first", ErrInUse)
	} else if err != nil {
		return err
	}
	return lock.Close()
}
