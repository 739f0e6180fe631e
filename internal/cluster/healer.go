package cluster

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const (
	damagedKey = "damaged"

	// A repair that fails is tried again, ever less often: each attempt reads all of the segment.
	firstHealRetry = 500 * time.Millisecond
	lastHealRetry  = 10 * time.Minute
	// healRound is how long the healer works through its list before it looks for new suspects.
	healRound = time.Second
	// maxLoggedDamage bounds the lines that one segment gets in the log.
	maxLoggedDamage = 10
)

var errNoRoomToHeal = errors.New("the disk has no room for a sound copy")

// healer examines the segments that have come under suspicion, and mends them from the other replicas.
type healer struct {
	member *Member
	wake   chan struct{}

	stored []string // the paths of the listed segments as Pebble has them, within the data folder
	ailing map[string]*ailment
	found  atomic.Int64
	healed atomic.Int64
}

// ailment is the healer's progress with one segment.
type ailment struct {
	retryAt         time.Time
	backoff         time.Duration
	reported, stuck bool
}

// open suspects again what was damaged when the broker last ran, before any of it can be served.
func (h *healer) open(m *Member) error {
	h.member, h.wake, h.ailing = m, make(chan struct{}, 1), map[string]*ailment{}
	m.files.OnSuspect(func() {
		select {
		case h.wake <- struct{}{}:
		default:
		}
	})
	err := m.config.Folder.Table(scrubTable).GetJSON(damagedKey, scrubVersion, &h.stored)
	for _, name := range h.stored {
		m.files.Suspect(filepath.Join(m.config.Folder.Path, name))
	}
	return err
}

func (h *healer) run() {
	for m := h.member; m.ctx.Err() == nil && m.Err() == nil; {
		listed := m.files.Damaged()
		h.store(listed)
		due, wait := h.due(listed)
		for began := time.Now(); len(due) > 0 && time.Since(began) < healRound && m.ctx.Err() == nil; due, wait = due[1:], 0 {
			h.treat(due[0], listed[due[0]])
		}
		select {
		case <-h.wake:
		case <-time.After(wait):
		case <-m.ctx.Done():
		}
	}
}

func (h *healer) store(listed map[string][]log.Damage) {
	var names []string
	for _, path := range slices.Sorted(maps.Keys(listed)) {
		names = append(names, h.member.inFolder(path))
	}
	if slices.Equal(names, h.stored) {
		return
	}
	if err := h.member.config.Folder.Table(scrubTable).Put(damagedKey, storage.EncodeJSON(scrubVersion, names)); err != nil {
		h.member.failStorage(err)
	}
	h.stored = names
}

// inFolder returns a file's path within the data folder.
func (m *Member) inFolder(path string) string {
	name, _ := filepath.Rel(m.config.Folder.Path, path) // Every path is made from the folder's.
	return name
}

// due returns the segments to treat now, and how long until the next. New suspects come first, as nothing of them is served.
func (h *healer) due(listed map[string][]log.Damage) (paths []string, wait time.Duration) {
	maps.DeleteFunc(h.ailing, func(path string, _ *ailment) bool { _, still := listed[path]; return !still })
	wait = time.Hour
	for path := range listed {
		if h.ailing[path] == nil {
			h.ailing[path] = &ailment{}
		}
		until := time.Until(h.ailing[path].retryAt)
		if wait = min(wait, until); until <= 0 {
			paths = append(paths, path)
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return h.ailing[a].retryAt.Compare(h.ailing[b].retryAt) })
	return paths, wait
}

// treat examines a segment that is only suspected. One that is known to be damaged it first tries to mend.
func (h *healer) treat(path string, known []log.Damage) {
	m, ailing := h.member, h.ailing[path]
	shard, p := m.holder(path)
	if p == nil {
		m.files.Acquit(path)
		return
	}
	logger := m.config.Logger.With("topic", m.topicName(p.ID()), "partition", p.ID().Index)
	mender := partitionsOf(shard).Mender(p, shard.Amend, h.room)
	var mendErr error
	if len(known) > 0 {
		mendErr = h.mend(mender, h.peers(shard, p), path, known)
	}
	found, err := mender.Examine(m.ctx, path)
	ailing.retryAt = time.Now()
	switch {
	case err != nil:
		ailing.retryAt = time.Now().Add(firstHealRetry)
		logger.Debug("cannot examine a segment yet", "file", path, "error", err)
	case len(found) == 0 && ailing.reported:
		h.healed.Add(1)
		logger.Info("a damaged segment is repaired", "file", path)
	case len(found) == 0:
	case !ailing.reported:
		ailing.reported = true
		h.found.Add(1)
		for _, damage := range found[:min(len(found), maxLoggedDamage)] {
			logger.Error("a file is damaged", "file", damage.Path, "position", damage.Position,
				"firstOffset", damage.FirstOffset, "lastOffset", damage.LastOffset, "problem", damage.Problem)
		}
	default:
		ailing.backoff = min(max(2*ailing.backoff, firstHealRetry), lastHealRetry)
		if ailing.retryAt = time.Now().Add(ailing.backoff); !ailing.stuck {
			ailing.stuck = true
			logger.Error("cannot repair a segment yet; if no other replica has it intact, stop the broker and run 'broker log repair'", "file", path, "error", mendErr)
		}
	}
	if err == nil && len(found) == 0 {
		delete(h.ailing, path)
		p.Notify()
	}
}

func (h *healer) mend(mender partition.Mender, peers []partition.Peer, path string, found []log.Damage) error {
	m := h.member
	err := mender.Restore(m.ctx, found, peers)
	if err == nil || len(peers) == 0 {
		return err
	}
	// The others may have cleaned differently.
	select {
	case m.cleaning <- struct{}{}:
		defer func() { <-m.cleaning }()
	case <-m.ctx.Done():
		return err
	}
	for _, other := range peers {
		replaceErr := mender.Replace(path, other)
		if replaceErr == nil {
			return nil
		}
		err = errors.Join(err, replaceErr)
	}
	return err
}

func (h *healer) room(bytes int) error {
	if !h.member.config.Folder.Disk.Fits(int64(bytes)) {
		return errNoRoomToHeal
	}
	return h.member.ctx.Err()
}

// peers returns the partition's other replicas that may be up. Copying from them shares the rate of moves.
func (h *healer) peers(shard *replication.Shard, p *partition.Partition) (peers []partition.Peer) {
	m := h.member
	for _, member := range shard.Members() {
		other := member.Identity
		if other == m.self || m.network == nil || m.host.Down(other) {
			continue
		}
		source := m.peerReplica(m.ctx, other, shard.ID())
		read := source.Read
		source.Read = func(name string, position int64, length int) ([]byte, error) {
			for taken := false; !taken && m.ctx.Err() == nil; taken = takeOrPause(m.ctx, m.moveRate, length) {
				m.moveRate.SetLimit(rate.Limit(m.Settings().MoveBytesPerSecond))
			}
			return read(name, position, length)
		}
		peers = append(peers, partition.Peer{Peer: source, Export: func() ([]byte, error) {
			return m.exportFrom(m.ctx, other, shard.ID(), moveKey{p.ID(), p.Generation()})
		}})
	}
	return peers
}

func (m *Member) exportFrom(ctx context.Context, other peer.Identity, shard replication.ShardID, key moveKey) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return peer.CallJSON[[]byte](ctx, m.network, other, peer.ExportPartition, uint64(shard), key)
}

func (m *Member) answerBlame(_ context.Context, _ peer.Identity, id uint64, name string) (struct{}, error) {
	shard := m.host.Shard(replication.ShardID(id))
	if shard == nil || shard.ID() == metadataShard {
		return struct{}{}, errNoShard
	}
	partitionsOf(shard).Suspect(name)
	return struct{}{}, nil
}

func (m *Member) holder(path string) (*replication.Shard, *partition.Partition) {
	for _, shard := range m.host.Shards() {
		if shard.ID() == metadataShard {
			continue
		}
		if p := partitionsOf(shard).Holder(path); p != nil {
			return shard, p
		}
	}
	return nil, nil
}

func (m *Member) topicName(id partition.ID) string {
	if topic := m.Image().TopicByID(id.Topic); topic != nil {
		return topic.Name
	}
	return id.String()
}
