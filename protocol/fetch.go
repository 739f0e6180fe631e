package protocol

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Gap is where a partition's records belong in a Fetch response.
type Gap struct {
	// At is the position in the frame, which AppendFetchResponse sets.
	At   int
	Size int
}

// AppendFetchResponse appends a response frame without the bytes of its
// records, so that those can go from files to the socket. There is one gap for
// each partition, in order; the response's own RecordBatches are not used.
func AppendFetchResponse(dst []byte, correlationID int32, response *kmsg.FetchResponse, gaps []Gap) []byte {
	start, heldBackBytes, version := len(dst), 0, response.Version
	w := wireWriter{bytes: beginResponse(dst, correlationID, response), flexible: response.IsFlexible()}
	w.int32(response.ThrottleMillis)
	if version >= 7 {
		w.int16(response.ErrorCode)
		w.int32(response.SessionID)
	}
	w.length(len(response.Topics))
	for i := range response.Topics {
		topic := &response.Topics[i]
		if version >= FirstVersionWithTopicIDs {
			w.bytes = append(w.bytes, topic.TopicID[:]...)
		} else {
			w.string(&topic.Topic)
		}
		w.length(len(topic.Partitions))
		for j := range topic.Partitions {
			w.fetchPartition(version, &topic.Partitions[j], &gaps[0])
			heldBackBytes += gaps[0].Size
			gaps = gaps[1:]
		}
		w.tags()
	}
	w.tags(encodeBrokers(response.Brokers))
	endResponse(w.bytes[start:], heldBackBytes)
	return w.bytes
}

func (w *wireWriter) fetchPartition(version int16, p *kmsg.FetchResponseTopicPartition, gap *Gap) {
	w.int32(p.Partition)
	w.int16(p.ErrorCode)
	w.int64(p.HighWatermark)
	w.int64(p.LastStableOffset)
	if version >= 5 {
		w.int64(p.LogStartOffset)
	}
	if p.AbortedTransactions == nil {
		w.length(-1)
	} else {
		w.length(len(p.AbortedTransactions))
	}
	for _, aborted := range p.AbortedTransactions {
		w.int64(aborted.ProducerID)
		w.int64(aborted.FirstOffset)
		w.tags()
	}
	if version >= 11 {
		w.int32(p.PreferredReadReplica)
	}
	w.length(gap.Size)
	gap.At = len(w.bytes)

	diverging, leader := wireWriter{flexible: true}, wireWriter{flexible: true}
	if p.DivergingEpoch.Epoch != -1 || p.DivergingEpoch.EndOffset != -1 {
		diverging.int32(p.DivergingEpoch.Epoch)
		diverging.int64(p.DivergingEpoch.EndOffset)
		diverging.tags()
	}
	if p.CurrentLeader.LeaderID != -1 || p.CurrentLeader.LeaderEpoch != -1 {
		leader.int32(p.CurrentLeader.LeaderID)
		leader.int32(p.CurrentLeader.LeaderEpoch)
		leader.tags()
	}
	w.tags(diverging.bytes, leader.bytes)
}

func encodeBrokers(brokers []kmsg.FetchResponseBroker) []byte {
	if len(brokers) == 0 {
		return nil
	}
	w := wireWriter{flexible: true}
	w.length(len(brokers))
	for _, broker := range brokers {
		w.int32(broker.NodeID)
		w.string(&broker.Host)
		w.int32(broker.Port)
		w.string(broker.Rack)
		w.tags()
	}
	return w.bytes
}

// wireWriter appends the fields of a response.
type wireWriter struct {
	bytes    []byte
	flexible bool
}

func (w *wireWriter) int16(v int16) { w.bytes = binary.BigEndian.AppendUint16(w.bytes, uint16(v)) }
func (w *wireWriter) int32(v int32) { w.bytes = binary.BigEndian.AppendUint32(w.bytes, uint32(v)) }
func (w *wireWriter) int64(v int64) { w.bytes = binary.BigEndian.AppendUint64(w.bytes, uint64(v)) }
func (w *wireWriter) uvarint(v int) { w.bytes = binary.AppendUvarint(w.bytes, uint64(v)) }

// length writes the length of an array or of bytes, which is -1 for null.
func (w *wireWriter) length(n int) {
	if w.flexible {
		w.uvarint(n + 1)
	} else {
		w.int32(int32(n))
	}
}

func (w *wireWriter) string(s *string) {
	size, text := -1, ""
	if s != nil {
		size, text = len(*s), *s
	}
	if w.flexible {
		w.length(size)
	} else {
		w.int16(int16(size))
	}
	w.bytes = append(w.bytes, text...)
}

// tags writes a struct's tagged fields, numbered by position. Nil ones are absent.
func (w *wireWriter) tags(fields ...[]byte) {
	if !w.flexible {
		return
	}
	countAt := len(w.bytes)
	w.bytes = append(w.bytes, 0)
	for tag, field := range fields {
		if field != nil {
			w.bytes[countAt]++
			w.uvarint(tag)
			w.uvarint(len(field))
			w.bytes = append(w.bytes, field...)
		}
	}
}
