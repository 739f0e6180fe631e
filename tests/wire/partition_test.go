package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps that ListOffsets gives a special meaning.
const (
	latest                = -1
	earliest              = -2
	maxTimestamp          = -3
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

const (
	acksAll = -1
	plenty  = 32 << 20 // bytes: more than any test fetches
)

type (
	produced = kmsg.ProduceResponseTopicPartition
	fetched  = kmsg.FetchResponseTopicPartition
	listed   = kmsg.ListOffsetsResponseTopicPartition
)

func (p partition) produceRequest(version int16, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: version, Acks: acksAll, TimeoutMillis: foreverMs, Topics: []kmsg.ProduceRequestTopic{{
		Topic: p.topic, TopicID: p.topicID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: records}},
	}}}
}

func onlyProduced(t *testing.T, response *kmsg.ProduceResponse) produced {
	t.Helper()
	return only(t, only(t, response.Topics).Partitions)
}

func (p partition) produceWith(t *testing.T, request *kmsg.ProduceRequest) produced {
	t.Helper()
	return onlyProduced(t, call[*kmsg.ProduceResponse](t, p.leader, request))
}

func (p partition) produce(t *testing.T, b batch) produced {
	t.Helper()
	return p.produceWith(t, p.produceRequest(newest(kmsg.Produce), b.bytes()))
}

// append produces batches that must be accepted.
func (p partition) append(t *testing.T, batches ...batch) {
	t.Helper()
	for _, b := range batches {
		mustSucceed(t, "produce", p.produce(t, b).ErrorCode)
	}
}

// at names a partition and an offset in a fetch.
func (p partition) at(offset int64) kmsg.FetchRequestTopic {
	position := kmsg.NewFetchRequestTopicPartition()
	position.Partition, position.FetchOffset, position.PartitionMaxBytes = p.index, offset, plenty
	return kmsg.FetchRequestTopic{Topic: p.topic, TopicID: p.topicID, Partitions: []kmsg.FetchRequestTopicPartition{position}}
}

// fetchRequest asks for what is there now, outside any session.
func fetchRequest(version int16, positions ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MaxBytes, request.Topics = version, plenty, positions
	return request
}

// longPoll asks for at least one byte, however long that takes.
func longPoll(version int16, positions ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	request := fetchRequest(version, positions...)
	request.MinBytes, request.MaxWaitMillis = 1, foreverMs
	return request
}

func fetchedIn(t *testing.T, response *kmsg.FetchResponse) []fetched {
	t.Helper()
	mustSucceed(t, "fetch", response.ErrorCode)
	var partitions []fetched
	for _, topic := range response.Topics {
		partitions = append(partitions, topic.Partitions...)
	}
	return partitions
}

// valuesByPartition returns what valuesIn does for each partition in an answer.
func valuesByPartition(t *testing.T, response *kmsg.FetchResponse) map[int32]string {
	t.Helper()
	found := map[int32]string{}
	for _, result := range fetchedIn(t, response) {
		mustSucceed(t, "fetch a partition", result.ErrorCode)
		found[result.Partition] = valuesIn(t, result.RecordBatches)
	}
	return found
}

func (p partition) fetchWith(t *testing.T, request *kmsg.FetchRequest) fetched {
	t.Helper()
	return only(t, fetchedIn(t, call[*kmsg.FetchResponse](t, p.leader, request)))
}

func (p partition) fetch(t *testing.T, offset int64) fetched {
	t.Helper()
	return p.fetchWith(t, fetchRequest(newest(kmsg.Fetch), p.at(offset)))
}

// stored returns every batch in the partition.
func (p partition) stored(t *testing.T) []batch {
	t.Helper()
	var all []batch
	for offset, end := p.offset(t, earliest), p.offset(t, latest); offset < end; {
		result := p.fetch(t, offset)
		mustSucceed(t, "fetch", result.ErrorCode)
		batches := parseBatches(t, result.RecordBatches)
		if len(batches) == 0 {
			t.Fatalf("a fetch at %d gives nothing, though the log ends at %d", offset, end)
		}
		last := batches[len(batches)-1]
		all, offset = append(all, batches...), last.FirstOffset+int64(last.LastOffsetDelta)+1
	}
	return all
}

func (p partition) wantValues(t *testing.T, want string) {
	t.Helper()
	var data []byte
	for _, b := range p.stored(t) {
		data = b.AppendTo(data)
	}
	equal(t, "the partition's values", valuesIn(t, data), want)
}

func (p partition) listRequest(version int16, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, TimeoutMillis: foreverMs, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      p.topic,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func (p partition) listWith(t *testing.T, request *kmsg.ListOffsetsRequest) listed {
	t.Helper()
	return only(t, only(t, call[*kmsg.ListOffsetsResponse](t, p.leader, request).Topics).Partitions)
}

func (p partition) listOffset(t *testing.T, version int16, timestamp int64) listed {
	t.Helper()
	return p.listWith(t, p.listRequest(version, timestamp))
}

func (p partition) offset(t *testing.T, timestamp int64) int64 {
	t.Helper()
	result := p.listOffset(t, newest(kmsg.ListOffsets), timestamp)
	mustSucceed(t, "list offsets", result.ErrorCode)
	return result.Offset
}

func (p partition) deleteRecords(t *testing.T, version int16, before int64) kmsg.DeleteRecordsResponseTopicPartition {
	t.Helper()
	request := &kmsg.DeleteRecordsRequest{Version: version, TimeoutMillis: foreverMs, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: p.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.index, Offset: before}},
	}}}
	return only(t, only(t, call[*kmsg.DeleteRecordsResponse](t, p.leader, request).Topics).Partitions)
}

func (p partition) trim(t *testing.T, before int64) {
	t.Helper()
	mustSucceed(t, "delete records", p.deleteRecords(t, newest(kmsg.DeleteRecords), before).ErrorCode)
}
