package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestCheckerFindsEachKindOfDamage(t *testing.T) {
	for name, test := range map[string]struct {
		damage func(*kgo.FetchPartition)
		want   string
	}{
		"none":      {func(*kgo.FetchPartition) {}, ""},
		"lost":      {func(p *kgo.FetchPartition) { p.Records = slices.Delete(p.Records, 1, 2) }, "offset 2 in place of 1"},
		"repeated":  {func(p *kgo.FetchPartition) { p.Records[2] = p.Records[1] }, "offset 1 in place of 2"},
		"extra":     {func(p *kgo.FetchPartition) { p.HighWatermark++ }, "holds 4 records, but 3 were sent"},
		"altered":   {func(p *kgo.FetchPartition) { p.Records[2].Value[63] ^= 1 }, "wrong value at offset 2"},
		"misplaced": {func(p *kgo.FetchPartition) { p.Partition = 0 }, "wrong value at offset 0"},
	} {
		t.Run(name, func(t *testing.T) {
			topic := newTopic(nil, 3, 64)
			topic.sent = 8
			fetched := kgo.FetchPartition{Partition: 1, HighWatermark: 3}
			for offset, n := range []int64{1, 4, 7} {
				fetched.Records = append(fetched.Records, &kgo.Record{Offset: int64(offset), Value: slices.Clone(topic.value(n))})
			}
			test.damage(&fetched)

			check := topic.newChecker()
			err := check.partition(fetched)
			if test.want == "" && (err != nil || check.remaining != 5) {
				t.Errorf("got %v with %d records to go, want no error and 5", err, check.remaining)
			}
			if test.want != "" && (err == nil || !strings.Contains(err.Error(), test.want)) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}
