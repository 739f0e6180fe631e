package cluster

import (
	"time"

	"github.com/sillage-io/sillage/internal/metrics"
	"github.com/sillage-io/sillage/internal/wallclock"
)

// ReadMetrics reports the health of the cluster as this broker sees it, and its own disk.
func (m *Member) ReadMetrics(scrape metrics.Scrape) {
	view, live, moves := m.View(), 0, 0
	for _, broker := range view.Brokers() {
		if view.Live(broker.ID) {
			live++
		}
	}
	for range view.Moves() {
		moves++
	}
	_, metadataLed := view.Leadership(metadataShard)
	scrape.Gauge("sillage_brokers", "Brokers in the cluster.")(float64(len(view.Brokers())))
	scrape.Gauge("sillage_brokers_live", "Brokers that this one hears from, itself included.")(float64(live))
	scrape.Gauge("sillage_metadata_has_leader", "1 while admin changes can be made.")(metrics.Flag(metadataLed))
	scrape.Gauge("sillage_partitions_moving", "Partitions of the cluster that are being moved.")(float64(moves))
	m.readPartitionMetrics(scrape, view)
	scrape.Gauge("sillage_journal_uncheckpointed_bytes", "Journal that a start after a crash would replay.")(float64(m.host.UncheckpointedBytes()))

	disk := m.config.Folder.Disk.Usage()
	scrape.Gauge("sillage_disk_size_bytes", "Size of the data folder's file system.")(float64(disk.TotalBytes))
	scrape.Gauge("sillage_disk_free_bytes", "Room left for records before the reserve.")(float64(max(0, disk.UsableBytes-disk.ReserveBytes)))
	scrape.Gauge("sillage_disk_full", "1 while writes are refused for want of room.")(metrics.Flag(disk.Full))
	scrape.Counter("sillage_disk_full_refusals_total", "Batches refused because a replica's disk was full.")(float64(m.WritesRefusedForSpace()))
}

type partitionCounts struct{ held, led, offline, underReplicated, underMinInSync float64 }

func (m *Member) readPartitionMetrics(scrape metrics.Scrape, view *View) {
	var counts partitionCounts
	var oldestOpen time.Duration
	sizes := scrape.Gauge("sillage_topic_size_bytes", "Size of the topic's segments on this broker.", "topic")
	for topic := range view.Topics() {
		size, minInSync := int64(0), int(topic.Settings(m.Settings()).MinInSyncReplicas)
		for index := range int32(len(topic.Partitions)) {
			counts.add(view.Partition(topic, index), m.ID(), minInSync)
			replica, err := m.Local(topic, index)
			if err != nil {
				continue
			}
			counts.held++
			size += replica.SizeBytes()
			if writtenMs, open := replica.QuietestTransactionMs(); open && replica.Leads {
				oldestOpen = max(oldestOpen, wallclock.Now().Sub(time.UnixMilli(writtenMs)))
			}
		}
		if size > 0 {
			sizes(float64(size), topic.Name)
		}
	}
	scrape.Gauge("sillage_partitions", "Partitions in the cluster.")(float64(view.PartitionCount()))
	scrape.Gauge("sillage_partitions_offline", "Partitions of the cluster that have no leader.")(counts.offline)
	scrape.Gauge("sillage_partitions_held", "Partitions that this broker has a usable replica of.")(counts.held)
	scrape.Gauge("sillage_partitions_led", "Partitions that this broker leads.")(counts.led)
	scrape.Gauge("sillage_partitions_under_replicated", "Led partitions with a replica that is down or behind.")(counts.underReplicated)
	scrape.Gauge("sillage_partitions_under_min_isr", "Led partitions with fewer replicas in sync than min.insync.replicas.")(counts.underMinInSync)
	scrape.Gauge("sillage_open_transaction_idle_seconds", "Longest time since an open transaction last wrote to a led partition.")(oldestOpen.Seconds())
}

func (c *partitionCounts) add(status PartitionStatus, self int32, minInSync int) {
	c.offline += metrics.Flag(status.Leader == NoBroker)
	if status.Leader == self {
		c.led++
		c.underReplicated += metrics.Flag(len(status.InSync) < len(status.Replicas))
		c.underMinInSync += metrics.Flag(len(status.InSync) < min(minInSync, len(status.Replicas)))
	}
}
