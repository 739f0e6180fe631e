//go:build faults

package stream

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

// The test binary is a worker when it has these variables.
const (
	brokersVariable = "WORKER_BROKERS"
	stateVariable   = "WORKER_STATE"
)

// sessionTimeout is short, but allows for three JVMs that start on two cores.
func sessionTimeout() time.Duration {
	if *onKafka {
		return 10 * time.Second
	}
	return 2 * time.Second
}

func TestMain(m *testing.M) {
	if os.Getenv(brokersVariable) == "" {
		os.Exit(m.Run())
	}
	flag.Parse()
	options := []stream.RunOption{
		stream.Brokers(strings.Split(os.Getenv(brokersVariable), ",")...), stream.StateDir(os.Getenv(stateVariable)),
		stream.SessionTimeout(sessionTimeout()), stream.Logger(slog.Default()),
	}
	if *atLeastOnce {
		options = append(options, stream.AtLeastOnce())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := pipeline().Run(ctx, options...)
	if stop(); err != nil {
		log.Fatal(err)
	}
}
