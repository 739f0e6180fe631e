//go:build faults

package stream

import (
	"context"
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
	brokersVariable     = "WORKER_BROKERS"
	stateVariable       = "WORKER_STATE"
	atLeastOnceVariable = "WORKER_AT_LEAST_ONCE"
)

const sessionTimeout = 2 * time.Second

func TestMain(m *testing.M) {
	if os.Getenv(brokersVariable) == "" {
		os.Exit(m.Run())
	}
	options := []stream.RunOption{
		stream.Brokers(strings.Split(os.Getenv(brokersVariable), ",")...), stream.StateDir(os.Getenv(stateVariable)),
		stream.SessionTimeout(sessionTimeout), stream.Logger(slog.Default()),
	}
	if os.Getenv(atLeastOnceVariable) == "true" {
		options = append(options, stream.AtLeastOnce())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := pipeline().Run(ctx, options...)
	if stop(); err != nil {
		log.Fatal(err)
	}
}
