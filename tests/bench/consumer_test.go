package main

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// partitionOne returns what partition 1 holds after each producer has sent 30 records.
func partitionOne(producers int) (*topic, []*kgo.Record) {
	t := newTopic(nil, shape{partitions: 3, values: randomValues(64), producers: producers})
	var records []*kgo.Record
	for _, p := range t.producers {
		for ; p.sent < 30; p.sent++ {
			if key := p.number<<sequenceBits | uint64(p.sent); t.partitionOf(key) == 1 {
				records = append(records, &kgo.Record{
					Partition: 1, Offset: int64(len(records)), Key: binary.BigEndian.AppendUint64(nil, key), Value: slices.Clone(t.values.at(p.sent)),
				})
			}
		}
	}
	return t, records
}

func TestCheckerFindsEachKindOfDamage(t *testing.T) {
	for name, test := range map[string]struct {
		producers int
		damage    func([]*kgo.Record)
		want      string
	}{
		"none":             {1, func([]*kgo.Record) {}, ""},
		"lost":             {1, func(r []*kgo.Record) { r[1] = r[2] }, "offset 2 in place of 1"},
		"fetched twice":    {1, func(r []*kgo.Record) { r[2] = r[1] }, "offset 1 in place of 2"},
		"altered":          {1, func(r []*kgo.Record) { r[2].Value[63] ^= 1 }, "wrong value at offset 2"},
		"misplaced":        {1, func(r []*kgo.Record) { r[0].Partition = 0 }, "wrong value at offset 0"},
		"keyed, none":      {2, func([]*kgo.Record) {}, ""},
		"keyed, repeated":  {2, func(r []*kgo.Record) { r[2].Key, r[2].Value = r[1].Key, r[1].Value }, "repeated or overtaken record at offset 2"},
		"keyed, altered":   {2, func(r []*kgo.Record) { r[2].Value[0] ^= 1 }, "wrong value at offset 2"},
		"keyed, misplaced": {2, func(r []*kgo.Record) { r[0].Partition = 0 }, "not sent to it"},
		"keyed, invented":  {2, func(r []*kgo.Record) { r[1].Key[0] = 9 }, "not sent to it"},
		"keyed, no key":    {2, func(r []*kgo.Record) { r[1].Key = nil }, "key of 0 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			topic, records := partitionOne(test.producers)
			test.damage(records)
			var err error
			for i := 0; i < len(records) && err == nil; i++ {
				_, err = topic.checker.record(records[i])
			}
			if test.want == "" && (err != nil || topic.checker.bytes != int64(64*len(records))) {
				t.Errorf("got %v after %d bytes of %d records", err, topic.checker.bytes, len(records))
			}
			if test.want != "" && (err == nil || !strings.Contains(err.Error(), test.want)) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestKeysOfOneProducerReachEveryPartition(t *testing.T) {
	topic, counts := newTopic(nil, keyed), make([]int, keyed.partitions)
	for n := range uint64(100 * keyed.partitions) {
		counts[topic.partitionOf(7<<sequenceBits|n)]++
	}
	if least, most := slices.Min(counts), slices.Max(counts); least < 50 || most > 150 {
		t.Errorf("partitions got from %d to %d records, want about 100", least, most)
	}
}

func TestJSONValuesAreJSON(t *testing.T) {
	for _, value := range jsonValues() {
		if !json.Valid(value) {
			t.Fatalf("%s", value)
		}
	}
}
