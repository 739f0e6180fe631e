package cli

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster/offline"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
)

var dumpKinds = map[string]func(*dump, []offline.Partition) error{
	"partitions": dumpPartitions((*dump).partitionState),
	"producers":  dumpPartitions((*dump).producers),
	"segments":   dumpSegments(segmentDump.segment),
	"index":      dumpSegments(segmentDump.index),
	"aborts":     dumpSegments(segmentDump.aborts),
	"batches":    dumpSegments(segmentDump.batches),
	"records":    dumpSegments(segmentDump.records),
	"shards":     (*dump).shards,
	"journal":    (*dump).journal,
}

func timeOrNone(millis int64) any {
	if millis < 0 {
		return nil
	}
	return formatTime(time.UnixMilli(millis))
}

func numberOrNone[N int16 | int32 | int64](n N) any {
	if n < 0 {
		return nil
	}
	return n
}

func (d *dump) partitionState(p *offline.Partition) error {
	state, size := "online", int64(0)
	switch {
	case p.Arriving:
		state = "arriving"
	case p.Sealed:
		state = "sealed"
	}
	for _, segment := range p.Segments {
		size += segment.SizeBytes
	}
	return d.partitionRow(p, cell{"shard", p.Shard}, cell{"state", state}, cell{"start_offset", p.Start}, cell{"end_offset", p.End},
		cell{"segments", len(p.Segments)}, cell{"bytes", size})
}

func (d *dump) producers(p *offline.Partition) (err error) {
	for _, known := range p.Producers {
		err = cmp.Or(err, d.partitionRow(p, cell{"producer_id", known.ID}, cell{"epoch", known.Epoch}, cell{"last_sequence", numberOrNone(known.LastSequence)},
			cell{"last_time", timeOrNone(known.LastTimestamp)}, cell{"transaction_start", numberOrNone(known.TransactionStart)}))
	}
	return err
}

func (s segmentDump) segment() error {
	return s.partitionRow(s.of, cell{"first_offset", s.BaseOffset}, cell{"last_offset", s.End - 1}, cell{"bytes", s.SizeBytes},
		cell{"max_time", timeOrNone(s.MaxTimestamp)}, cell{"compacted", s.Cleaned}, cell{"path", s.Path})
}

func (s segmentDump) index() (err error) {
	for _, entry := range s.Index(s.skip) {
		if err == nil && s.covers(s.of, entry.Offset, entry.Offset) {
			err = s.partitionRow(s.of, cell{"segment", s.BaseOffset}, cell{"offset", entry.Offset}, cell{"position", entry.Position},
				cell{"max_time_before", timeOrNone(entry.MaxTimestampBefore)})
		}
	}
	return err
}

func (s segmentDump) aborts() (err error) {
	for _, abort := range s.Aborts(s.skip) {
		if err == nil && s.covers(s.of, abort.MarkerOffset, abort.MarkerOffset) {
			err = s.partitionRow(s.of, cell{"producer_id", abort.ProducerID}, cell{"first_offset", abort.FirstOffset},
				cell{"marker_offset", abort.MarkerOffset}, cell{"stable_offset", abort.StableOffset})
		}
	}
	return err
}

func (s segmentDump) eachBatch(show func(batch protocol.Batch, position int64) error) error {
	return s.Walk(s.ctx, func(batch protocol.Batch, position int64) error {
		if !s.covers(s.of, batch.BaseOffset(), batch.LastOffset()) {
			return nil
		}
		return show(batch, position)
	}, s.skip)
}

func batchKind(batch protocol.Batch) string {
	if !batch.IsControl() {
		if batch.IsTransactional() {
			return "transactional"
		}
		return "data"
	}
	switch marker, err := batch.Marker(); {
	case err != nil:
		return "marker"
	case marker.Commit:
		return "commit"
	}
	return "abort"
}

func (s segmentDump) batches() error {
	return s.eachBatch(func(b protocol.Batch, position int64) error {
		return s.partitionRow(s.of, cell{"first_offset", b.BaseOffset()}, cell{"last_offset", b.LastOffset()}, cell{"kind", batchKind(b)},
			cell{"records", b.RecordCount()}, cell{"position", position}, cell{"bytes", len(b)}, cell{"codec", b.Codec().String()},
			cell{"leader_epoch", b.LeaderEpoch()}, cell{"producer_id", numberOrNone(b.ProducerID())}, cell{"epoch", numberOrNone(b.ProducerEpoch())},
			cell{"sequence", numberOrNone(b.BaseSequence())}, cell{"max_time", timeOrNone(b.MaxTimestamp())})
	})
}

// records has the JSON of consume.
func (s segmentDump) records() error {
	decompressor, encoder := kgo.DefaultDecompressor(), newJSONEncoder(s.buffer)
	return s.eachBatch(func(b protocol.Batch, position int64) (err error) {
		options := kgo.ProcessFetchPartitionOpts{Offset: b.BaseOffset(), Topic: s.of.Topic, Partition: s.of.ID.Index}
		decoded, _ := kgo.ProcessFetchPartition(options, &kmsg.FetchResponseTopicPartition{RecordBatches: b}, decompressor, nil)
		if decoded.Err != nil {
			s.skip(log.Damage{Path: s.Path, Position: position, FirstOffset: b.BaseOffset(), LastOffset: b.LastOffset(), Problem: decoded.Err.Error()})
		}
		for _, r := range decoded.Records {
			switch {
			case err != nil || !s.covers(s.of, r.Offset, r.Offset):
			case s.out.json:
				err = encoder.Encode(newJSONRecord(r))
			default:
				err = s.partitionRow(s.of, cell{"offset", r.Offset}, cell{"time", timeOrNone(r.Timestamp.UnixMilli())},
					cell{"key", shortKey(r.Key)}, cell{"value", string(r.Value)})
			}
		}
		return err
	})
}

// shortKey keeps one long key from widening every row of a table.
func shortKey(key []byte) string {
	const most = 64
	if len(key) > most {
		return string(key[:most]) + "..."
	}
	return string(key)
}

// readJournal reports damage, and returns only the errors of visit.
func (d *dump) readJournal(shard *replication.StoredShard, visit func(replication.StoredEntry, []partition.Action) error) (failure error) {
	_, err := shard.ReadJournal(func(entry replication.StoredEntry) (err error) {
		var actions []partition.Action
		if entry.Command != nil && shard.ID != offline.MetadataShard {
			actions, err = partition.Actions(entry.Command)
		}
		if err == nil {
			failure = cmp.Or(visit(entry, actions), d.ctx.Err())
		}
		return cmp.Or(err, failure)
	})
	if err != nil && failure == nil {
		d.report(offline.Finding{Damage: log.Damage{Path: shard.JournalDir, Problem: err.Error()}})
	}
	return failure
}

func (d *dump) shards([]offline.Partition) error {
	held := map[replication.ShardID]int{}
	for _, p := range d.folder.Partitions {
		held[p.Shard]++
	}
	for _, shard := range d.folder.Shards {
		var first, last, term any
		err := d.readJournal(shard, func(entry replication.StoredEntry, _ []partition.Action) error {
			first, last, term = cmp.Or(first, any(entry.Index)), entry.Index, entry.Term
			return nil
		})
		if err == nil {
			err = d.row(cell{"shard", shard.ID}, cell{"partitions", held[shard.ID]}, cell{"checkpoint", shard.Checkpointed},
				cell{"first_entry", first}, cell{"last_entry", last}, cell{"last_term", term})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// journal has a row for each partition that an entry is about. It leaves out what the metadata's entries hold, which may be credentials.
func (d *dump) journal([]offline.Partition) error {
	for _, shard := range d.folder.Shards {
		if err := d.readJournal(shard, func(entry replication.StoredEntry, actions []partition.Action) (err error) {
			row := func(kind string, topic, index, records, offset any) error {
				return d.row(cell{"shard", shard.ID}, cell{"entry", entry.Index}, cell{"term", entry.Term}, cell{"checkpointed", entry.Index <= shard.Checkpointed},
					cell{"kind", kind}, cell{"topic", topic}, cell{"partition", index}, cell{"records", records}, cell{"start_offset", offset})
			}
			if len(actions) == 0 && d.topic == "" {
				return row(entryKind(entry), nil, nil, nil, nil)
			}
			for _, action := range actions {
				var records, offset any
				if len(action.Batch) >= protocol.BatchHeaderSize {
					records = action.Batch.RecordCount()
				} else if action.Offset > 0 {
					offset = action.Offset
				}
				if topic := d.folder.TopicName(action.ID.Topic); err == nil && d.selects(topic, action.ID.Index) {
					err = row(action.Kind, topic, action.ID.Index, records, offset)
				}
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func entryKind(entry replication.StoredEntry) string {
	switch {
	case entry.Command != nil:
		return "metadata"
	case entry.ChangesMembers:
		return "members"
	}
	return "barrier"
}

// remarkOnLaterWrites says when a crash has left the checkpoints behind.
func (d *dump) remarkOnLaterWrites() {
	writes := 0
	for _, shard := range d.folder.Shards {
		_ = d.readJournal(shard, func(entry replication.StoredEntry, actions []partition.Action) error { // Only an interrupt fails it.
			for _, action := range actions {
				if entry.Index > shard.Checkpointed && action.Batch != nil && d.selects(d.folder.TopicName(action.ID.Topic), action.ID.Index) {
					writes++
				}
			}
			return nil
		})
	}
	if writes > 0 {
		d.out.remark("This leaves out %s after the last checkpoint, which the next start replays; see 'broker log dump journal'.", plural(writes, "write"))
	}
}
