package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/sillage-io/sillage/internal/sql/catalog"
)

// queriesFolder holds the temporary state of queries, which a killed process cannot remove.
const queriesFolder = "queries"

var errClosed = errors.New("the broker is stopping")

// Query is a script that a user waits for. Like a job it runs in a process of its own, so that it cannot harm the broker.
type Query struct {
	SQL    string `json:"sql"`
	Follow bool   `json:"follow"`
}

// Connector serves socket with a user's rights, and takes it over unless it fails.
type Connector func(ctx context.Context, address string, socket net.Conn) error

// RunQuery passes each Report's Result to take, until the script or ctx ends.
func (h *Host) RunQuery(ctx context.Context, query Query, connect Connector, take func(json.RawMessage) error) error {
	if err := h.admitQuery(); err != nil {
		return err
	}
	defer h.endQuery()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.open, cancel)()

	under := filepath.Join(h.config.Dir, queriesFolder)
	if err := os.MkdirAll(under, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(under, "")
	if err != nil {
		return err
	}
	defer h.remove(filepath.Join(queriesFolder, filepath.Base(dir)))
	p := &process{
		host: h, name: "console", label: "a query", logger: h.config.Logger, order: Order{Query: &query, Dir: dir},
		connect: connect, update: func(func(*catalog.Worker)) {},
		note: func(report Report) error {
			if report.Result == nil {
				return nil
			}
			return take(report.Result)
		},
	}
	switch err = p.run(ctx); {
	case h.open.Err() != nil:
		return errClosed
	case errors.Is(err, errEnded):
		return nil
	}
	return err
}

func (h *Host) admitQuery() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch most := h.config.MaxQueries(); {
	case h.open.Err() != nil:
		return errClosed
	case h.queries >= most:
		return fmt.Errorf("this broker is at its limit of %d queries from the console: stop one, use `broker sql`, or raise console.max.queries", most)
	}
	h.queries++
	h.running.Add(1)
	return nil
}

func (h *Host) endQuery() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.queries--
	h.running.Done()
}
