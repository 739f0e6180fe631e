package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/manifest"
	"github.com/sillage-io/sillage/stream/internal/member"
	"github.com/sillage-io/sillage/stream/internal/store"
)

// Reset makes a stopped job forget its state and offsets, and start again from config.StartMillis.
func Reset(ctx context.Context, config Config) error {
	return withManifest(ctx, config, func(conn *kafka.Conn, log *manifest.Log, stored manifest.Manifest) error {
		if stored.Revision == 0 {
			return fmt.Errorf("there is no job %s: topic %s does not exist, or is empty", config.Job, log.Topic())
		}
		return wipe(ctx, conn, log, config, stored)
	})
}

// Delete removes all that a stopped job has stored, apart from its results.
func Delete(ctx context.Context, config Config) error {
	err := withManifest(ctx, config, func(conn *kafka.Conn, log *manifest.Log, stored manifest.Manifest) error {
		if stored.Revision == 0 {
			return nil
		}
		// If this is cut short, what is left is a job that has been reset.
		if err := wipe(ctx, conn, log, config, stored); err != nil {
			return err
		}
		return conn.Delete(ctx, log.Topic())
	})
	if err != nil || config.StateDir == "" {
		return err
	}
	return store.Remove(config.StateDir)
}

// withManifest connects for as long as act runs, and gives it what the job has stored.
func withManifest(ctx context.Context, config Config, act func(*kafka.Conn, *manifest.Log, manifest.Manifest) error) error {
	conn, err := kafka.Dial(ctx, config.Client, "")
	if err != nil {
		return err
	}
	defer conn.Close()
	log := manifest.NewLog(conn, config.Job)
	stored, err := log.Read(ctx)
	if err != nil {
		return err
	}
	return act(conn, log, stored)
}

func wipe(ctx context.Context, conn *kafka.Conn, log *manifest.Log, config Config, stored manifest.Manifest) error {
	running := fmt.Errorf("job %s: %w; stop them first (one that was killed counts until its session times out)", config.Job, ErrRunning)
	roster, err := member.Roster(ctx, conn, config.Job)
	if err != nil {
		return err
	}
	if len(roster) > 0 {
		return running
	}
	if err := abortOrphans(ctx, conn, config, ""); err != nil {
		return err
	}
	reset := stored.Reset(config.StartMillis)
	if err := log.Propose(ctx, reset); err != nil {
		return err
	}
	if stored, err = log.Read(ctx); err != nil {
		return err
	}
	if len(stored.Steps) > 0 { // a worker started meanwhile
		return running
	}
	if err := conn.Delete(ctx, reset.Retired...); err != nil {
		return err
	}
	if _, err := conn.Admin.DeleteGroup(ctx, config.Job); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return kafka.Failed(err, "deleting group %s", config.Job)
	}
	return nil
}
