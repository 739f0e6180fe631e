package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/replication"
)

var errNeverCaughtUp = errors.New("this broker had not caught up with its cluster's metadata, so it cannot stand for the cluster")

// Recovery is what a cluster has left after Recover.
type Recovery struct {
	NodeID     int32
	ClusterID  string
	Partitions []RecoveredPartition
}

// RecoveredPartition is one partition after Recover. Records from End on, if any were acknowledged, are lost.
type RecoveredPartition struct {
	Topic      string
	Index      int32
	Start, End int64
	// Emptied says that the survivor had no replica, so every record is lost.
	Emptied bool
}

// Recover makes the data folder of a stopped broker the whole of its cluster, when the majority will never return.
// Brokers with data from before are shut out, and empty ones can join. Only config's Folder, Logger and Limits are used.
// If it is interrupted, it can be run again.
func Recover(ctx context.Context, config Config) (Recovery, error) {
	var stored identity
	if err := config.Folder.Table(identityTable).GetJSON(identityKey, identityVersion, &stored); err != nil {
		return Recovery{}, err
	}
	if stored.ClusterID == "" {
		return Recovery{}, fmt.Errorf("the data folder %s has never been part of a cluster", config.Folder.Path)
	}
	m, err := newMember(Config{Folder: config.Folder, Logger: config.Logger, Limits: config.Limits, NodeID: stored.Node})
	if err != nil {
		return Recovery{}, err
	}
	m.recovering = true
	recovery, err := m.recover(ctx)
	return recovery, errors.Join(err, m.Close())
}

func (m *Member) recover(ctx context.Context) (Recovery, error) {
	if err := m.startMetadata(); err != nil {
		return Recovery{}, err
	}
	if err := m.resumeFormerSelf(); err != nil {
		return Recovery{}, err
	}
	// A broker is registered before it becomes a member, unless it is a founder that never finished starting.
	_, registered := m.identity.get().Addresses[m.ID()]
	members := m.metadataShard().Members()
	if !slices.ContainsFunc(members, func(member replication.Member) bool { return member.Identity == m.self }) || (len(members) > 1 && !registered) {
		return Recovery{}, errNeverCaughtUp
	}
	if err := m.identity.edit(func(id *identity) { id.Recoveries++ }); err != nil {
		return Recovery{}, err
	}
	m.metadataShard().GoAlone(metadata.RecoveryTermGap)
	image, err := m.Sync(ctx)
	if err != nil {
		return Recovery{}, err
	}
	stored, err := m.host.Stored()
	if err != nil {
		return Recovery{}, err
	}
	for _, placed := range image.Shards() {
		if slices.Contains(stored, placed.ID) {
			shard, err := m.runShard(placed)
			if err != nil {
				return Recovery{}, err
			}
			shard.GoAlone(metadata.RecoveryTermGap)
			if err := m.await(ctx, func() bool { _, serving := shard.Serving(); return serving }); err != nil {
				return Recovery{}, err
			}
		}
	}
	var emptied []metadata.Assignment
	revision, err := m.commit(ctx, func(draft *metadata.Draft) error {
		own := draft.Image().Broker(m.ID())
		if own == nil || own.Identity() != m.self {
			return errNeverCaughtUp
		}
		emptied = draft.Recover(m.ID(), func(id replication.ShardID) bool { return slices.Contains(stored, id) })
		return nil
	})
	if err != nil {
		return Recovery{}, err
	}
	m.running.Go(m.reconcile)
	if err := m.await(ctx, func() bool { return m.standing().Revision >= revision }); err != nil {
		return Recovery{}, err
	}
	return m.describeRecovery(emptied), m.identity.edit(func(id *identity) { id.Lost = nil })
}

func (m *Member) describeRecovery(emptied []metadata.Assignment) Recovery {
	lost := map[RecoveredPartition]bool{}
	for _, assignment := range emptied {
		lost[RecoveredPartition{Topic: assignment.Topic, Index: assignment.Index}] = true
	}
	recovery := Recovery{NodeID: m.ID(), ClusterID: m.Image().ID}
	for topic := range m.Image().Topics() {
		for index := range int32(len(topic.Partitions)) {
			described := RecoveredPartition{Topic: topic.Name, Index: index}
			described.Emptied = lost[described]
			if replica, err := m.Local(topic, index); err == nil {
				described.Start, described.End = replica.Bounds()
			}
			recovery.Partitions = append(recovery.Partitions, described)
		}
	}
	return recovery
}
