package wire

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// assorted has every shape of key, value and header, and times out of order.
func assorted() []record {
	return []record{
		{0, recent + 5, []byte("key"), []byte("value"), nil},
		{1, recent, nil, []byte("no key"), nil},
		{2, recent + 9, []byte("no value"), nil, nil},
		{3, recent - 1000, []byte{}, []byte{}, nil},
		{4, recent + 1, []byte{0, 0xff}, []byte(strings.Repeat("long ", 20_000)), []kmsg.Header{
			{Key: "twice", Value: []byte("1")}, {Key: "twice", Value: []byte("2")},
			{Key: "null"}, {Key: "", Value: []byte{}}, {Key: "clé", Value: []byte{0xff}},
		}},
	}
}

func TestProduceAssignsOffsetsFromZero(t *testing.T) {
	eachVersion(t, kmsg.Produce, func(t *testing.T, version int16) {
		p := newPartition(t)
		response := call[*kmsg.ProduceResponse](t, p.leader, p.produceRequest(version, values("a", "b").bytes()))
		topic := only(t, response.Topics)
		equal(t, "topic name", topic.Topic, since(version, 13, "", p.topic))
		equal(t, "topic id", topic.TopicID, since(version, 13, p.topicID, [16]byte{}))
		want := kmsg.NewProduceResponseTopicPartition()
		want.LogStartOffset = since[int64](version, 5, 0, -1)
		equal(t, "the first answer", only(t, topic.Partitions), want)

		p.trim(t, 1)
		want.BaseOffset, want.LogStartOffset = 2, since[int64](version, 5, 1, -1)
		equal(t, "the second answer", p.produceWith(t, p.produceRequest(version, values("c").bytes())), want)
		p.wantValues(t, "a b c")
	})
}

func TestProduceStoresEveryCodecAsSent(t *testing.T) {
	t.Parallel()
	eachCase(t, codecs, func(t *testing.T, c codec) {
		p, sent := newPartition(t), batchOf(assorted()...).compressed(c)
		p.append(t, sent, sent)
		stored := p.stored(t)
		equal(t, "batches", len(stored), 2)
		for i, b := range stored {
			sent.FirstOffset, sent.PartitionLeaderEpoch = int64(i*len(assorted())), p.epoch
			equal(t, "the batch, with its offset and epoch set", b.bytes(), sent.bytes())
		}
		equal(t, "records", recordsIn(t, stored[0]), assorted())
	})
}

func TestProduceRecompressesToTheTopicsCodec(t *testing.T) {
	t.Parallel()
	targets := map[string]int16{"uncompressed": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
	for target, id := range targets {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			p, producer := newPartition(t, "compression.type="+target), newProducerID(t)
			var want []record
			for _, c := range codecs {
				base := len(want)
				p.append(t, batchOf(assorted()...).compressed(c).from(producer, 0, int32(base)))
				for _, r := range assorted() {
					r.Offset += int64(base)
					want = append(want, r)
				}
			}
			stored := p.stored(t)
			equal(t, "records", recordsIn(t, stored...), want)
			for _, b := range stored {
				equal(t, "codec", b.Attributes&codecBits, id)
				equal(t, "producer", b.ProducerID, producer)
				equal(t, "sequence", int64(b.FirstSequence), b.FirstOffset)
				equal(t, "max timestamp", b.MaxTimestamp, recent+9)
			}
		})
	}
}

func TestProduceCorrectsTheMaxTimestamp(t *testing.T) {
	t.Parallel()
	eachCase(t, codecs, func(t *testing.T, c codec) {
		p := newPartition(t)
		for _, claimed := range []int64{noTimestamp, recent, recent + 5000} { // sarama sends the first
			p.append(t, stamped(recent, recent+20, recent+10).compressed(c).with(func(b *batch) { b.MaxTimestamp = claimed }))
		}
		for _, b := range p.stored(t) {
			equal(t, "max timestamp", b.MaxTimestamp, recent+20)
		}
		equal(t, "the offset for that time", p.offset(t, recent+20), 1)
	})
}

func TestProduceStampsLogAppendTime(t *testing.T) {
	t.Parallel()
	eachCase(t, codecs, func(t *testing.T, c codec) {
		p := newPartition(t, "message.timestamp.type=LogAppendTime")
		before := time.Now().UnixMilli()
		result := p.produce(t, stamped(1, before+48*time.Hour.Milliseconds()).compressed(c))
		mustSucceed(t, "produce", result.ErrorCode)
		if at, after := result.LogAppendTime, time.Now().UnixMilli(); at < before || at > after {
			t.Errorf("append time %d is not between %d and %d", at, before, after)
		}
		b := only(t, p.stored(t))
		equal(t, "attributes", b.Attributes, c.id|logAppendTimeBit)
		equal(t, "max timestamp", b.MaxTimestamp, result.LogAppendTime)
		found := p.listOffset(t, newest(kmsg.ListOffsets), before)
		equal(t, "offset and time found", [2]int64{found.Offset, found.Timestamp}, [2]int64{0, result.LogAppendTime})
	})
}

func TestProduceAcceptsRecordsWithoutATimestamp(t *testing.T) {
	t.Parallel()
	p := newPartition(t, "message.timestamp.before.max.ms=1000")
	p.append(t, stamped(noTimestamp))
	equal(t, "timestamp", only(t, recordsIn(t, p.stored(t)...)).Timestamp, noTimestamp)
}

func TestProduceAnswersEachPartitionOnItsOwn(t *testing.T) {
	t.Parallel()
	ps := newNeighbours(t, 3)
	ps[2].append(t, values("earlier"))
	request := ps[0].produceRequest(9, values("good").bytes())
	request.Topics[0].Partitions = append(request.Topics[0].Partitions,
		kmsg.ProduceRequestTopicPartition{Partition: ps[1].index, Records: flipLastBit(values("bad").bytes())},
		kmsg.ProduceRequestTopicPartition{Partition: 999, Records: values("nowhere").bytes()},
		kmsg.ProduceRequestTopicPartition{Partition: ps[2].index, Records: values("good").bytes()})
	got := map[int32]string{}
	for _, result := range only(t, call[*kmsg.ProduceResponse](t, ps[0].leader, request).Topics).Partitions {
		got[result.Partition] = fmt.Sprint(codeName(result.ErrorCode), " at ", result.BaseOffset)
	}
	equal(t, "answers", got, map[int32]string{
		ps[0].index: "no error at 0", ps[1].index: "CORRUPT_MESSAGE at -1",
		999: "UNKNOWN_TOPIC_OR_PARTITION at -1", ps[2].index: "no error at 1",
	})
	ps[1].wantValues(t, "")
	ps[2].wantValues(t, "earlier good")
}

func TestProduceKeepsTheOrderOfPipelinedRequests(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	c := dial(t, p.leader)
	var requests []pending[*kmsg.ProduceResponse]
	var want []string
	for i := range 200 {
		// Slow and quick batches alternate, so that validating them at once would reorder them.
		text, kind := fmt.Sprint(i), uncompressed
		if i%20 == 0 {
			text, kind = text+strings.Repeat(".", 200_000), codecs["gzip"]
		}
		want = append(want, text)
		requests = append(requests, send[*kmsg.ProduceResponse](t, c, p.produceRequest(9, values(text).compressed(kind).bytes())))
	}
	// A request sees the effect of those before it on its connection.
	end := send[*kmsg.ListOffsetsResponse](t, c, p.listRequest(7, latest))
	for i, request := range requests {
		equal(t, "base offset", onlyProduced(t, request.await(t)).BaseOffset, int64(i))
	}
	equal(t, "the end", only(t, only(t, end.await(t).Topics).Partitions).Offset, int64(len(want)))
	p.wantValues(t, strings.Join(want, " "))
}

func (p partition) requestWithAcks(acks int16, records []byte) *kmsg.ProduceRequest {
	request := p.produceRequest(9, records)
	request.Acks = acks
	return request
}

func TestProduceWithAcksOne(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	wantCode(t, "produce", p.produceWith(t, p.requestWithAcks(1, values("a").bytes())).ErrorCode, nil)
	equal(t, "values", valuesIn(t, p.fetchWith(t, longPoll(12, p.at(0))).RecordBatches), "a")
}

func TestProduceWithAcksZeroGetsNoAnswer(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	c := dial(t, p.leader)
	for _, text := range []string{"a", "b"} {
		c.write(t, c.frame(p.requestWithAcks(0, values(text).bytes())))
		c.wantUsable(t)
	}
	result := onlyProduced(t, send[*kmsg.ProduceResponse](t, c, p.produceRequest(9, values("c").bytes())).await(t))
	equal(t, "the next offset", result.BaseOffset, 2)
	p.wantValues(t, "a b c")
}

func TestProduceWithAcksZeroSurvivesAnEarlyClose(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	c := dial(t, p.leader)
	const count = 50
	var frames []byte
	for range count {
		frames = append(frames, c.frame(p.requestWithAcks(0, values("x").bytes()))...)
	}
	c.write(t, frames)
	c.close()
	eventually(t, "the end", count, func() int64 { return p.offset(t, latest) })
}

func TestProduceWithAcksZeroClosesTheConnectionOnFailure(t *testing.T) {
	t.Parallel()
	p, producer := newPartition(t), newProducerID(t)
	p.append(t, values("a").from(producer, 0, 0))
	eachCase(t, map[string]*kmsg.ProduceRequest{
		"unknown topic":  p.inUnknownTopic().requestWithAcks(0, values("x").bytes()),
		"bad checksum":   p.requestWithAcks(0, flipLastBit(values("x").bytes())),
		"wrong sequence": p.requestWithAcks(0, values("x").from(producer, 0, 5).bytes()),
	}, func(t *testing.T, request *kmsg.ProduceRequest) {
		c := dial(t, p.leader)
		c.write(t, c.frame(request))
		c.wantClosed(t)
	})
}

func TestProduceRefusesOtherAcks(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	for _, acks := range []int16{2, -2} {
		wantRefused(t, p.produceWith(t, p.requestWithAcks(acks, values("x").bytes())), kerr.InvalidRequiredAcks)
	}
	p.wantValues(t, "")
}

func TestProduceWithMinInSyncReplicasAboveTheReplicationFactor(t *testing.T) {
	t.Parallel()
	p := newPartition(t, "min.insync.replicas=5") // counts as the replication factor
	p.append(t, values("a"))
	p.wantValues(t, "a")
}

func TestProduceNeedsVersionSevenForZstd(t *testing.T) {
	t.Parallel()
	p, records := newPartition(t), values("z").compressed(codecs["zstd"]).bytes()
	wantRefused(t, p.produceWith(t, p.produceRequest(6, records)), kerr.UnsupportedCompressionType)
	wantCode(t, "v7", p.produceWith(t, p.produceRequest(7, records)).ErrorCode, nil)
	p.wantValues(t, "z")
}

func TestProduceToAPartitionThatDoesNotExist(t *testing.T) {
	eachVersion(t, kmsg.Produce, func(t *testing.T, version int16) {
		p, records := newPartition(t), values("x").bytes()
		for _, index := range []int32{1, -1} {
			wantRefused(t, p.produceWith(t, p.withIndex(index).produceRequest(version, records)), kerr.UnknownTopicOrPartition)
		}
		unknown := p.inUnknownTopic()
		wantRefused(t, p.produceWith(t, unknown.produceRequest(version, records)),
			since(version, 13, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition))
		equal(t, "producing created the topic", slices.Contains(topicNames(metadata(t, metadataRequest(0))), unknown.topic), false)
	})
}
