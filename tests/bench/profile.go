package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// profile saves Sillage's CPU profile until stop is called, and then its heap profile. A profile's length is
// fixed when it starts and a run's is not, so there is a file for each second, which pprof adds up.
func (t *trial) profile(ctx context.Context) (stop func() error) {
	if t.profiles == "" || t.side != sillage || t.warming {
		return func() error { return nil }
	}
	var stopped atomic.Bool
	var running errgroup.Group
	for _, b := range t.system.brokers {
		running.Go(func() error {
			url, run := "http://"+b.HTTPAddr+"/debug/pprof/", fmt.Sprintf("run%d-node%d", t.round+1, b.ID)
			for second := 1; !stopped.Load(); second++ {
				path := filepath.Join(t.profiles, fmt.Sprintf("%s.cpu.%s-%d.pprof", t.workload, run, second))
				if err := download(ctx, url+"profile?seconds=1", path); err != nil {
					return err
				}
			}
			return download(ctx, url+"heap", filepath.Join(t.profiles, fmt.Sprintf("%s.heap.%s.pprof", t.workload, run)))
		})
	}
	return func() error {
		stopped.Store(true)
		return running.Wait()
	}
}

func download(ctx context.Context, url, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
}
