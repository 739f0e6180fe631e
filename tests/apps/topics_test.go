//go:build apps

package apps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

func (w *world) createTopics(partitions int32, topics ...string) {
	w.Helper()
	created, err := w.admin.CreateTopics(w.Context(), partitions, -1, nil, topics...)
	w.check(errors.Join(err, created.Error()))
}

type offsetLister func(context.Context, ...string) (kadm.ListedOffsets, error)

// total adds up an offset of every partition of the topics.
func (w *world) total(list offsetLister, topics ...string) (sum int64, err error) {
	listed, err := list(w.Context(), topics...)
	listed.Each(func(o kadm.ListedOffset) { sum += o.Offset })
	return sum, errors.Join(err, listed.Error())
}

// caughtUp fails unless a group has committed the end of each partition of topics that no transaction wrote.
func (w *world) caughtUp(group string, topics ...string) error {
	ends, err := w.total(w.admin.ListEndOffsets, topics...)
	fetched, fetchErr := w.admin.FetchOffsets(w.Context(), group)
	var committed int64
	fetched.Each(func(o kadm.OffsetResponse) {
		if slices.Contains(topics, o.Topic) {
			committed += o.At
		}
	})
	if err = errors.Join(err, fetchErr, fetched.Error()); err == nil && committed != ends {
		err = fmt.Errorf("%s has committed %d of %d records", group, committed, ends)
	}
	return err
}

// read returns the records that a topic has now, each partition's in order.
func (w *world) read(topic string, isolation kgo.IsolationLevel) []*kgo.Record {
	w.Helper()
	var records []*kgo.Record
	w.eventually(topic+" is read", func() error {
		ctx, cancel := context.WithTimeout(w.Context(), patience)
		defer cancel()
		records = nil
		return harness.ReadTopic(ctx, w.cluster.Addrs(), topic, isolation, func(record *kgo.Record) { records = append(records, record) })
	})
	return records
}

// valuesByKey holds the values of each key, in order.
type valuesByKey map[string][]string

func (w *world) committedValues(topic string) valuesByKey {
	w.Helper()
	values := valuesByKey{}
	for _, record := range w.read(topic, kgo.ReadCommitted()) {
		values[string(record.Key)] = append(values[string(record.Key)], string(record.Value))
	}
	return values
}

func (v valuesByKey) count() (count int) {
	for _, values := range v {
		count += len(values)
	}
	return count
}

// differenceFrom names one key whose values are not those wanted.
func (v valuesByKey) differenceFrom(want valuesByKey) error {
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(v))) {
		if !slices.Equal(v[key], want[key]) {
			return fmt.Errorf("got %d records, want %d; key %q has %.500s, want %.500s", v.count(), want.count(), key, fmt.Sprint(v[key]), fmt.Sprint(want[key]))
		}
	}
	return nil
}
