package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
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
	m.readDamageMetrics(scrape)
	scrape.Gauge("sillage_journal_uncheckpointed_bytes", "Journal that a start after a crash would replay.")(float64(m.host.UncheckpointedBytes()))

	disk := m.config.Folder.Disk.Usage()
	scrape.Gauge("sillage_disk_size_bytes", "Size of the data folder's file system.")(float64(disk.TotalBytes))
	scrape.Gauge("sillage_disk_free_bytes", "Room left for records before the reserve.")(float64(max(0, disk.UsableBytes-disk.ReserveBytes)))
	scrape.Gauge("sillage_disk_full", "1 while writes are refused for want of room.")(metrics.Flag(disk.Full))
	scrape.Counter("sillage_disk_full_refusals_total", "Batches refused because a replica's disk was full.")(float64(m.writesRefusedForSpace()))
}

// maxDamageSeries bounds the damaged files that are named in a scrape.
const maxDamageSeries = 100

func (m *Member) readDamageMetrics(scrape metrics.Scrape) {
	named := scrape.Gauge("sillage_damaged_file", "1 for each damaged file, with the first and last offsets affected.", "topic", "partition", "file", "first_offset", "last_offset")
	listed, segments, series := m.files.Damaged(), 0, 0
	for _, path := range slices.Sorted(maps.Keys(listed)) {
		found := listed[path]
		if len(found) == 0 {
			continue
		}
		if segments++; series >= maxDamageSeries {
			continue
		}
		_, p := m.holder(path)
		for i := 0; i < len(found) && p != nil; i, series = i+1, series+1 {
			first := found[i]
			for i+1 < len(found) && found[i+1].Path == first.Path {
				i++
			}
			named(1, m.topicName(p.ID()), fmt.Sprint(p.ID().Index), m.inFolder(first.Path), fmt.Sprint(first.FirstOffset), fmt.Sprint(found[i].LastOffset))
		}
	}
	scrape.Gauge("sillage_damaged_segments", "Segments with a damaged file that is not yet repaired.")(float64(segments))
	scrape.Counter("sillage_damage_found_total", "Segments in which damage was found.")(float64(m.healer.found.Load()))
	scrape.Counter("sillage_damage_repaired_total", "Damaged segments that are sound again, or no longer needed.")(float64(m.healer.healed.Load()))
	scrape.Counter("sillage_scrub_bytes_total", "Bytes that the scrub has checked.")(float64(m.scrubber.readBytes.Load()))
	endedMs := cmp.Or(m.scrubber.endedMs.Load(), time.Now().UnixMilli())
	scrape.Gauge("sillage_scrub_age_seconds", "Time since the scrub last got round all the files.")(max(0, time.Since(time.UnixMilli(endedMs)).Seconds()))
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
