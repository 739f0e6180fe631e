package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"golang.org/x/time/rate"

	"github.com/sillage-io/sillage/internal/cluster/offline"
	"github.com/sillage-io/sillage/storage"
)

// A broker starts over for damage up to maxHealings times in a row, and then once in each healingInterval. A disk that needs more is failing.
const (
	maxHealings     = 5
	healingInterval = 10 * time.Minute
)

// startOn takes over the ports, and closes them if it fails. It mends the damage that it can, and tries again.
func startOn(ctx context.Context, bound *ports, config *Config, logger *slog.Logger) (*Node, error) {
	for healings := 0; ; healings++ {
		n, damage := startOnce(ctx, bound, config, logger)
		if !errors.Is(damage, storage.ErrCorrupt) || healings == maxHealings {
			return n, damage
		}
		dataDir, err := filepath.Abs(config.dataDir)
		if err != nil {
			return nil, err
		}
		if changed, err := offline.Heal(config.disk, dataDir, logger); err != nil || !changed {
			return nil, cmp.Or(err, damage)
		}
		if bound, err = bindPorts(config); err != nil {
			return nil, err
		}
	}
}

// runBroker starts the broker again when it has stopped for damage that it found as it ran.
func runBroker(ctx context.Context, config *Config, logger *slog.Logger) error {
	for healings := rate.NewLimiter(rate.Every(healingInterval), maxHealings); ; {
		n, err := Start(ctx, config, logger)
		if err != nil {
			return err
		}
		config.announceReady(logger)
		closed, err := n.await(ctx)
		if !closed || !errors.Is(err, storage.ErrCorrupt) || ctx.Err() != nil || !healings.Allow() {
			return err
		}
		logger.Warn("starting again to repair damage", "error", err)
	}
}
