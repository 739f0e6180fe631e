package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"syscall"

	"github.com/sillage-io/sillage/stream"
)

// workerArgument makes this program a worker. The engine, query, broker, state folder and folder of profiles follow.
const workerArgument = "worker"

func work(args []string) error {
	e, name, broker, stateDir, profiles := engine(args[0]), args[1], args[2], args[3], args[4]
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	p, q := stream.New(job), queries[slices.IndexFunc(queries, func(q query) bool { return q.name == name })]
	if e == sillage {
		q.declare(p)
	} else if err := declareSQL(ctx, p, q.sql); err != nil {
		return err
	}
	run := func() error {
		return p.Run(ctx, stream.Brokers(broker), stream.StateDir(stateDir), stream.CommitInterval(commitInterval))
	}
	if profiles == "" {
		return run()
	}
	return profile(filepath.Join(profiles, name+"-"+string(e)), run)
}

func profile(prefix string, run func() error) error {
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return err
	}
	cpu, cpuErr := os.Create(prefix + ".cpu")
	heap, heapErr := os.Create(prefix + ".heap")
	if err := errors.Join(cpuErr, heapErr, pprof.StartCPUProfile(cpu)); err != nil {
		return err
	}
	err := run()
	pprof.StopCPUProfile()
	return errors.Join(err, pprof.WriteHeapProfile(heap), cpu.Close(), heap.Close())
}
