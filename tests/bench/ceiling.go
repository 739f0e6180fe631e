package main

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/tests/harness"
)

// bytesPerSync is half of what the producer of 1kb may have unacknowledged.
const bytesPerSync = 16 << 20

// socketToSyncedFile measures the machine: bytes go over loopback to the end of a file, with no broker.
func socketToSyncedFile(_ context.Context, t *trial) ([]figure, error) {
	dir, err := harness.TempDir("ceiling")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	sender, receiver, err := loopbackPair()
	if err != nil {
		return nil, err
	}

	chunk := slices.Concat(kilobyte.values()...)
	flushDirtyPages()
	start := time.Now()
	var sending errgroup.Group
	sending.Go(func() (err error) {
		for err == nil {
			if _, err = sender.Write(chunk); time.Since(start) >= t.duration {
				break
			}
		}
		return errors.Join(err, sender.Close())
	})
	written, err := copySynced(file, receiver)
	elapsed := time.Since(start)
	return []figure{rate(ceilingRate, written, elapsed)}, errors.Join(err, receiver.Close(), sending.Wait())
}

func loopbackPair() (dialed, accepted net.Conn, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = listener.Close() }()
	if dialed, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, err
	}
	if accepted, err = listener.Accept(); err != nil {
		return nil, nil, errors.Join(err, dialed.Close())
	}
	return dialed, accepted, nil
}

// copySynced syncs each part while it copies the next.
func copySynced(file *os.File, from io.Reader) (written int64, err error) {
	var syncing errgroup.Group
	syncing.SetLimit(1)
	for err == nil {
		var n int64
		n, err = io.CopyN(file, from, bytesPerSync)
		written += n
		syncing.Go(file.Sync)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return written, errors.Join(err, syncing.Wait())
}
