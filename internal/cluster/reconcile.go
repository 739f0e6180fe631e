package cluster

import (
	"errors"
	"slices"
	"time"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

// reconcileRetry is how soon unfinished work is tried again when nothing else prompts it.
const reconcileRetry = 100 * time.Millisecond

// reconciler makes this broker's shards follow the metadata.
type reconciler struct {
	*Member
	revision uint64 // that the set of shards has followed
	ready    bool   // whether this broker was ready then
	progress map[replication.ShardID]shardProgress
}

// shardProgress is what the reconciler last saw of, and did for, one shard.
type shardProgress struct {
	term     uint64
	leads    bool
	revision uint64 // that the shard's partitions match, or 0 if that is not known
}

func (m *Member) reconcile() {
	r := reconciler{Member: m, progress: map[replication.ShardID]shardProgress{}}
	for {
		changed, image := m.Changed(), m.Image()
		if err := r.followBrokersAndShards(image); err != nil {
			m.fail(err)
			return
		}
		var retry <-chan time.Time
		if r.followPartitions(image) {
			m.host.Announce(func(standing *replication.Standing) { standing.Revision = image.Revision })
		} else {
			retry = time.After(reconcileRetry)
		}
		select {
		case <-m.ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

func (r *reconciler) followBrokersAndShards(image *metadata.Image) error {
	ready := r.standing().Ready
	if image.Revision == r.revision && ready == r.ready {
		return nil
	}
	r.revision, r.ready = image.Revision, ready
	if err := r.followBrokers(image); err != nil {
		return err
	}
	stored, err := r.host.Stored()
	if err != nil {
		return err
	}
	for _, id := range stored {
		// A shard that image lacks may be newer than it, unless its id had been given out by then.
		if id != metadataShard && image.Shard(id) == nil && id <= image.LastShard {
			if err := r.removeShard(id); err != nil {
				return err
			}
			delete(r.progress, id)
		}
	}
	for _, placed := range image.Shards() {
		if !slices.Contains(placed.Replicas(), r.ID()) {
			continue
		}
		if !slices.Contains(stored, placed.ID) {
			// After a crash the shard must start, and vote, even if the metadata finds no majority.
			r.metadataShard().Checkpoint()
		}
		if _, err := r.runShard(placed); err != nil && !errors.Is(err, replication.ErrRemoved) {
			return err
		}
	}
	return nil
}

func (r *reconciler) followBrokers(image *metadata.Image) error {
	if image.Version > r.MaxVersion() {
		return peer.Refuse(peer.Unsupported, "the cluster is at version %d, and this release supports up to %d", image.Version, r.MaxVersion())
	}
	if r.network == nil {
		return nil
	}
	var peers []peer.Identity
	addresses := map[int32]string{}
	for _, broker := range image.Brokers() {
		peers, addresses[broker.ID] = append(peers, broker.Identity()), broker.PeerAddress
	}
	if !r.ready { // The image may be older than the addresses.
		for node, address := range r.identity.get().Addresses {
			addresses[node] = address
		}
	}
	for node, address := range addresses {
		r.network.SetAddress(node, address, peer.FromMetadata)
	}
	r.host.SetPeers(peers)
	return r.identity.keepAddresses(addresses)
}

func (m *Member) runShard(placed *metadata.Shard) (*replication.Shard, error) {
	if shard := m.host.Shard(placed.ID); shard != nil {
		return shard, nil
	}
	founders := placed.Founders
	if m.recovering {
		founders = nil // The survivor is about to become the only voter, even if a repair has emptied its journal.
	}
	shard, err := m.host.Start(placed.ID, founders, func(dir string, table storage.Table) replication.Machine {
		set := partition.NewSet(m.files, dir, table)
		set.AcceptLoss = m.recovering
		return set
	})
	if err == nil && !m.recovering {
		m.tenders.Store(placed.ID, m.startTender(shard))
	}
	return shard, err
}

func (m *Member) tender(id replication.ShardID) *tender {
	found, _ := m.tenders.Load(id)
	t, _ := found.(*tender)
	return t
}

func (m *Member) removeShard(id replication.ShardID) error {
	if t := m.tender(id); t != nil {
		t.stop()
		m.tenders.Delete(id)
		defer notifyAll(t.shard)
	}
	return m.host.Remove(id, m.files.Remove)
}

func notifyAll(shard *replication.Shard) {
	partitions, _ := partitionsOf(shard).All()
	for _, p := range partitions {
		p.Notify()
	}
}

// followPartitions reports whether every partition of image is open here if it should be, and has a known leader if it can.
func (r *reconciler) followPartitions(image *metadata.Image) bool {
	settled := true
	for _, placed := range image.Shards() {
		shard := r.host.Shard(placed.ID)
		if shard == nil || !shard.Elected() {
			settled = settled && (r.host.Leadership(placed.ID).Leader != NoBroker || !r.mayElect(image, placed))
		}
		if shard == nil {
			continue
		}
		seen := r.progress[placed.ID]
		term, leads := shard.Serving()
		if term != seen.term || leads != seen.leads {
			seen = shardProgress{term: term, leads: leads}
			notifyAll(shard)
		}
		if since := seen.revision; leads && since != image.Revision {
			seen.revision = 0
			if r.followInShard(shard, image, since) {
				seen.revision = image.Revision
			}
		}
		r.progress[placed.ID] = seen
		settled = settled && (seen.revision == image.Revision || !shard.Elected())
	}
	return settled
}

// mayElect reports whether a majority of a shard's founders may be up.
func (m *Member) mayElect(image *metadata.Image, placed *metadata.Shard) bool {
	up := 0
	for _, founder := range placed.Founders {
		if image.Broker(founder.Node).Identity() == founder && !m.host.Down(founder) {
			up++
		}
	}
	return up > len(placed.Founders)/2
}

// outdated returns the partitions of a set, and the topics of image, that may have changed after the revision since.
func outdated(set *partition.Set, image *metadata.Image, since uint64) (held []*partition.Partition, topics []*metadata.Topic) {
	changed, known := image.TopicsChangedSince(since)
	if since == 0 || !known {
		held, _ = set.All()
		return held, slices.Collect(image.Topics())
	}
	for id, partitions := range changed {
		for index := range int32(partitions) {
			if p := set.Get(partition.ID{Topic: id, Index: index}); p != nil {
				held = append(held, p)
			}
		}
		if topic := image.TopicByID(id); topic != nil {
			topics = append(topics, topic)
		}
	}
	return held, topics
}

// followInShard opens, seals and closes the partitions of a shard that this broker leads, as image says.
// Unless since is 0, they match that revision, and no other broker has led the shard meanwhile.
func (m *Member) followInShard(shard *replication.Shard, image *metadata.Image, since uint64) bool {
	held, topics := outdated(partitionsOf(shard), image, since)
	if partitionsOf(shard).Revision() > image.Revision {
		return false // The shard has seen later metadata, so what image lacks is not gone.
	}
	var gone []partition.ID
	var seals []partition.Seal
	kept := make(map[partition.ID]bool, len(held))
	for _, p := range held {
		placed, exists := image.Partition(p.ID().Topic, p.ID().Index)
		move := placed.Move
		owned := exists && placed.Shard == shard.ID() && placed.Generation == p.Generation() && !p.Arriving()
		if !owned && (move == nil || move.Target != shard.ID() || move.Generation != p.Generation()) {
			m.holdPoint("switched")
			gone = append(gone, p.ID())
			continue
		}
		kept[p.ID()] = true
		seal := partition.Seal{ID: p.ID()}
		if owned && move != nil && move.Phase != metadata.Copying {
			seal.Generation = move.Generation
		}
		if p.SealedBy() != seal.Generation {
			seals = append(seals, seal)
		}
	}
	var missing []partition.Opening
	for _, topic := range topics {
		for index, placed := range topic.Partitions {
			switch id := (partition.ID{Topic: topic.ID, Index: int32(index)}); {
			case placed.Destination() != shard.ID() && placed.Shard != shard.ID(), kept[id]:
			case placed.Shard == shard.ID():
				missing = append(missing, partition.Opening{ID: id, Generation: placed.Generation, EpochBase: placed.EpochBase})
			default:
				missing = append(missing, partition.Opening{ID: id, Generation: placed.Move.Generation, Arriving: true})
			}
		}
	}
	return (len(gone) == 0 || m.applies(shard, partition.CloseEntry(image.Revision, gone))) &&
		(len(missing) == 0 || m.applies(shard, partition.OpenEntry(image.Revision, missing))) &&
		(len(seals) == 0 || m.applies(shard, partition.SealEntry(image.Revision, seals)))
}

// applies proposes an entry, and reports whether all of it was applied.
func (m *Member) applies(shard *replication.Shard, entry []byte) bool {
	results, err := propose(m.ctx, shard, entry)
	if err != nil || slices.ContainsFunc(results, func(result partition.Result) bool { return result.Err != nil }) {
		return false
	}
	m.changed.Fire()
	return true
}
