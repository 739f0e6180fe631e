package storage

import (
	"errors"
	"fmt"
	"io"
	"sync"
)

// A halt stops a Pebble database at its first failed write or sync.
//
// Pebble answers such an error with a panic, on any of its goroutines, or by writing again.
// So it never sees one: the goroutine that met the error sleeps for ever, as does any other that
// comes to change a file. To the disk that is a crash. Callers wait for Pebble or for the halt.
type halt struct {
	// writing is held for reading by each change to a file, so that none outlasts release.
	writing sync.RWMutex

	mu     sync.Mutex
	err    error
	halted chan struct{}
	open   map[io.Closer]struct{}
}

func newHalt() *halt { return &halt{halted: make(chan struct{}), open: map[io.Closer]struct{}{}} }

// stop never returns.
func (h *halt) stop(cause error) {
	h.trip(cause)
	select {}
}

func (h *halt) trip(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err == nil {
		h.err = fmt.Errorf("the database in %s/ has stopped: %w", PebbleFolder, cause)
		close(h.halted)
	}
}

func (h *halt) failure() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}

// change runs an operation that changes files. It returns only if that succeeds, or fails with the harmless error.
func (h *halt) change(harmless error, operation func() error) error {
	h.writing.RLock()
	err := h.failure()
	if err == nil {
		if err = operation(); err == nil || errors.Is(err, harmless) {
			h.writing.RUnlock()
			return err
		}
		h.trip(err)
	}
	h.writing.RUnlock()
	select {}
}

// call returns what use does, or the failure that keeps it from returning.
func (h *halt) call(use func() error) error {
	if err := h.failure(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- use() }()
	select {
	case err := <-done:
		return err
	case <-h.halted:
		return h.failure()
	}
}

func (h *halt) opened(file io.Closer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open[file] = struct{}{}
}

func (h *halt) close(file io.Closer) error {
	h.mu.Lock()
	_, open := h.open[file]
	delete(h.open, file)
	h.mu.Unlock()
	if !open {
		return nil
	}
	return file.Close()
}

// release closes what a halted database holds open, its lock included.
func (h *halt) release() {
	h.writing.Lock()
	defer h.writing.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	for file := range h.open {
		_ = file.Close()
	}
	clear(h.open)
}
