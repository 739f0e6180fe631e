package cli

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/inspect"
	"github.com/sillage-io/sillage/internal/metrics"
	"github.com/sillage-io/sillage/internal/server"
	"github.com/sillage-io/sillage/storage"
)

// withRelease serves a data folder, while use runs, as a release that supports up to maxVersion.
func withRelease(t *testing.T, dir string, maxVersion int16, use func(addr string)) error {
	logger := slog.New(slog.DiscardHandler)
	folder, err := storage.OpenFolder(storage.OS(), dir, logger)
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	member, err := cluster.Open(t.Context(), cluster.Config{
		Folder: folder, NodeID: 1, Logger: logger, MaxVersion: maxVersion,
		Endpoints: []metadata.Endpoint{{Listener: "TEST", Host: "127.0.0.1", Port: int32(listener.Addr().(*net.TCPAddr).Port)}},
	})
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	s := server.New(server.Config{Metrics: metrics.New(), Member: member, Logger: logger, MaxRequestBytes: 1 << 20, IdleTimeout: member.Settings().ConnectionMaxIdle})
	s.Serve("TEST", listener)
	use(listener.Addr().String())
	return errors.Join(s.Shutdown(context.Background()), member.Close())
}

func TestAReleaseRollsBackUntilTheClusterIsUpgraded(t *testing.T) {
	dir := t.TempDir()
	for _, step := range []struct {
		release    int16
		line, want string
	}{
		{1, "cluster upgrade", "already at version 1"},
		{3, "cluster upgrade --dry-run", "can go from version 1 to 3"},
		{1, "cluster upgrade --to 2", "broker 1 supports up to version 1"},
		{3, "cluster upgrade --to 2", "Raised the cluster from version 1 to 2"},
		{3, "cluster upgrade --format json", `{"dry_run":false,"old_version":2,"new_version":3}`},
		{3, "cluster upgrade --to 2", "cannot be lowered"},
	} {
		var output bytes.Buffer
		err := withRelease(t, dir, step.release, func(addr string) {
			root := newRootCommand()
			root.SetOut(&output)
			root.SetErr(&output)
			root.SetArgs(append(strings.Fields(step.line), "-b", addr))
			execute(t.Context(), root)
		})
		if err != nil || !strings.Contains(output.String(), step.want) {
			t.Fatalf("%s on release %d: %v, and printed %q; want %q", step.line, step.release, err, &output, step.want)
		}
	}
	if err := withRelease(t, dir, 2, func(string) {}); err == nil || !strings.Contains(err.Error(), "the cluster is at version 3") {
		t.Fatalf("starting an older release: %v", err)
	}
}

func TestAVoterThatIsUpMayStillNotCount(t *testing.T) {
	type state = kmsg.DescribeQuorumResponseTopicPartitionReplicaState
	current := func(id int32) state { return state{ReplicaID: id, LogEndOffset: 100, LastCaughtUpTimestamp: 50_000} }
	for name, c := range map[string]struct {
		third     state
		observers []state
		safe      bool
	}{
		"caught up":         {current(3), nil, true},
		"a moment behind":   {state{ReplicaID: 3, LogEndOffset: 99, LastCaughtUpTimestamp: 49_900}, nil, true},
		"far behind":        {state{ReplicaID: 3, LogEndOffset: 10, LastCaughtUpTimestamp: 20_000}, nil, false},
		"wiped, so not yet": {current(3), []state{current(3)}, false},
	} {
		s := survey{&inspect.Survey{
			Brokers: []*inspect.Broker{{ID: 1, Up: true}, {ID: 2, Up: true}, {ID: 3, Up: true}},
			Quorum: &kmsg.DescribeQuorumResponseTopicPartition{
				HighWatermark: 100, CurrentVoters: []state{current(1), current(2), c.third}, Observers: c.observers,
			},
		}}
		if risks := s.risksOfStopping(2, nil); (len(risks) == 0) != c.safe {
			t.Errorf("with a third voter that is %s, the risks of stopping the second are %q", name, risks)
		}
	}
}
