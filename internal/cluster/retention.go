package cluster

import (
	"time"

	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
)

// enforceRetention decides, on each shard's leader, where its partitions start. Replicas only follow the entries.
func (m *Member) enforceRetention() {
	interval := func(b *settings.Broker) time.Duration { return b.RetentionCheckInterval }
	m.forLedShards(interval, func(shard *replication.Shard, partitions []*partition.Partition) {
		image, broker, nowMs := m.Image(), m.Settings(), wallclock.Now().UnixMilli()
		var trims []partition.Trim
		for _, p := range partitions {
			topic := image.TopicByID(p.ID().Topic)
			if topic == nil || !topic.Settings(broker).Delete {
				continue
			}
			configs := topic.Settings(broker)
			retained := p.RetainedStart(log.Retention{Ms: configs.RetentionMs, Bytes: configs.RetentionBytes}, nowMs)
			if start, _ := p.Bounds(); retained > start {
				trims = append(trims, partition.Trim{ID: p.ID(), Offset: retained})
				m.config.Logger.Debug("retention is due", "partition", p.ID().String(), "start", retained)
			}
		}
		if len(trims) > 0 {
			m.applies(shard, partition.TrimEntry(trims))
		}
	})
}

func (m *Member) expireProducers() {
	interval := func(b *settings.Broker) time.Duration { return b.ProducerIDExpirationCheckInterval }
	m.forLedShards(interval, func(shard *replication.Shard, partitions []*partition.Partition) {
		beforeMs := wallclock.Now().Add(-m.Settings().ProducerIDExpiration).UnixMilli()
		var idle []partition.ID
		for _, p := range partitions {
			if p.HasProducerIdleSince(beforeMs) {
				idle = append(idle, p.ID())
			}
		}
		if len(idle) > 0 {
			m.applies(shard, partition.ExpireProducersEntry(beforeMs, idle))
		}
	})
}

// forLedShards visits the shards that this broker leads, again and again. What one visit fails to do, the next does.
func (m *Member) forLedShards(interval func(*settings.Broker) time.Duration, visit func(*replication.Shard, []*partition.Partition)) {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-time.After(interval(m.Settings())):
		}
		for _, shard := range m.host.Shards() {
			if _, leads := shard.Serving(); leads && shard.ID() != metadataShard {
				partitions, _ := partitionsOf(shard).All()
				visit(shard, partitions)
			}
		}
	}
}
