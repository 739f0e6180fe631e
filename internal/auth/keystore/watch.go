package keystore

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxFileBytes limits a file of keys, certificates or passwords.
	MaxFileBytes = 4 << 20
	// checkInterval spares a burst of connections from reading the files for each.
	checkInterval = 100 * time.Millisecond
)

// ReadFile is os.ReadFile within MaxFileBytes.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if len(content) > MaxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, MaxFileBytes)
	}
	return content, err
}

// Watched is a value decoded from files, which follows their changes. It looks at
// them only when it is used, so it needs no goroutine, and no file system's notices.
type Watched[T any] struct {
	paths  []string
	decode func([]byte) (*T, error)
	logger *slog.Logger
	value  atomic.Pointer[T]

	mu        sync.Mutex
	checkedAt time.Time
	seen      [sha256.Size]byte // of the content or the read error, so that each is acted on once
}

// Watch decodes the files, joined by line ends. With no paths, it decodes nothing once.
func Watch[T any](paths []string, logger *slog.Logger, decode func([]byte) (*T, error)) (*Watched[T], error) {
	w := &Watched[T]{paths: paths, decode: decode, logger: logger}
	_, err := w.load()
	return w, err
}

// Current returns the last value that decoded.
func (w *Watched[T]) Current() *T {
	if len(w.paths) > 0 && w.mu.TryLock() {
		defer w.mu.Unlock()
		if time.Since(w.checkedAt) >= checkInterval {
			w.reload()
		}
	}
	return w.value.Load()
}

func (w *Watched[T]) reload() {
	if changed, err := w.load(); changed && err != nil {
		w.logger.Warn("cannot use a changed file; what it held before stays in use", "error", err)
	} else if changed {
		w.logger.Info("reloaded a changed file", "file", strings.Join(w.paths, ", "))
	}
}

func (w *Watched[T]) load() (changed bool, _ error) {
	w.checkedAt = time.Now()
	content, err := w.read()
	sum := sha256.Sum256(fmt.Append(content[:len(content):len(content)], err))
	if sum == w.seen {
		return false, nil
	}
	if w.seen = sum; err != nil {
		return true, err
	}
	value, err := w.decode(content)
	if err == nil {
		w.value.Store(value)
	} else if len(w.paths) > 0 {
		err = fmt.Errorf("%s: %w", strings.Join(w.paths, " with "), err)
	}
	return true, err
}

func (w *Watched[T]) read() (joined []byte, _ error) {
	for i, path := range w.paths {
		content, err := ReadFile(path)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			joined = append(joined, '\n')
		}
		joined = append(joined, content...)
	}
	return joined, nil
}
