package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sillage-io/sillage/internal/inspect"
)

// A topicRow lacks the figures that its visitor may not see, or that a broker did not give in time.
type topicRow struct {
	inspect.TopicSummary
	Offline         int    `json:"offline"`
	UnderReplicated int    `json:"under_replicated"`
	Records         *int64 `json:"records"`
	LastMinute      *int64 `json:"last_minute"`
	Bytes           *int64 `json:"bytes"`
}

// isInternal goes by convention, which covers the topics of jobs and of other programs too.
func isInternal(topic string) bool { return strings.HasPrefix(topic, "_") }

func (v *visit) topics(ctx context.Context) (any, error) {
	all, err := v.Admin.ListTopicsWithInternal(ctx)
	if err != nil {
		return nil, fmt.Errorf("list topics: %w", err)
	}
	names := all.Names()
	if v.parameter("internal") == "" {
		names = slices.DeleteFunc(names, isInternal)
	}
	chosen := v.pageOf(names)
	shown := kadm.TopicDetails{}
	for _, name := range chosen.Rows {
		shown[name] = all[name]
	}
	return page[topicRow]{v.measureTopics(ctx, shown), chosen.First, chosen.Total}, nil
}

// measureTopics asks about all the topics at once, so a page costs the same few requests whatever its length.
func (v *visit) measureTopics(ctx context.Context, topics kadm.TopicDetails) []topicRow {
	rows := []topicRow{}
	if len(topics) == 0 { // No names would mean every topic.
		return rows
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout/3)
	defer cancel()
	names := topics.Names()
	var starts, recent, ends kadm.ListedOffsets
	var dirs kadm.DescribedAllLogDirs
	var asking sync.WaitGroup
	asking.Go(func() { starts, _ = v.Admin.ListStartOffsets(ctx, names...) })
	asking.Go(func() { ends, _ = v.Admin.ListEndOffsets(ctx, names...) })
	asking.Go(func() {
		recent, _ = v.Admin.ListOffsetsAfterMilli(ctx, time.Now().Add(-time.Minute).UnixMilli(), names...)
	})
	asking.Go(func() { dirs, _ = v.Admin.DescribeAllLogDirs(ctx, topics.TopicsSet()) })
	asking.Wait()
	for _, topic := range topics.Sorted() {
		row := topicRow{TopicSummary: inspect.SummarizeTopic(topic), Records: between(topic, starts, ends), LastMinute: between(topic, recent, ends), Bytes: storedBytes(topic, dirs)}
		for _, p := range topic.Partitions {
			if p.Leader < 0 {
				row.Offline++
			} else if len(p.ISR) < len(p.Replicas) {
				row.UnderReplicated++
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func between(topic kadm.TopicDetail, from, to kadm.ListedOffsets) *int64 {
	var count int64
	for partition := range topic.Partitions {
		first, hasFirst := from.Lookup(topic.Topic, partition)
		end, hasEnd := to.Lookup(topic.Topic, partition)
		if !hasFirst || !hasEnd || cmp.Or(first.Err, end.Err) != nil {
			return nil
		}
		count += max(0, end.Offset-first.Offset)
	}
	return &count
}

// storedBytes counts the leaders' copies.
func storedBytes(topic kadm.TopicDetail, dirs kadm.DescribedAllLogDirs) *int64 {
	var bytes int64
	for _, p := range topic.Partitions {
		stored, found := dirs[p.Leader].LookupPartition(topic.Topic, p.Partition)
		if !found {
			return nil
		}
		bytes += stored.Size
	}
	return &bytes
}

type topicView struct {
	topicRow
	Offsets []inspect.PartitionOffsets `json:"offsets"`
	// Configs is null for a visitor who may not see them.
	Configs []inspect.Config `json:"configs"`
}

func (v *visit) topic(ctx context.Context) (any, error) {
	topic, err := v.Topic(ctx, v.parameter("name"))
	if err != nil {
		return nil, err
	}
	view := topicView{topicRow: v.measureTopics(ctx, kadm.TopicDetails{topic.Topic: topic})[0]}
	if view.Offsets, err = v.PartitionOffsets(ctx, topic); err != nil {
		return nil, err
	}
	if view.Configs, err = v.Configs(ctx, inspect.TopicOwner(topic.Topic)); inspect.IsDenial(err) {
		err = nil
	}
	return view, err
}

func (v *visit) createTopic(ctx context.Context) (any, error) {
	// Kafka's -1 asks for the brokers' default.
	wanted := struct {
		Name       string             `json:"name"`
		Partitions int32              `json:"partitions"`
		Replicas   int16              `json:"replicas"`
		Configs    map[string]*string `json:"configs"`
	}{Partitions: -1, Replicas: -1}
	if err := readJSON(v.request, &wanted); err != nil {
		return nil, err
	}
	response, err := v.Admin.CreateTopic(ctx, wanted.Partitions, wanted.Replicas, wanted.Configs, wanted.Name)
	if err != nil {
		return nil, fmt.Errorf("cannot create topic %.250q: %w", wanted.Name, inspect.Refusal(err, response.ErrMessage))
	}
	return map[string]string{"name": wanted.Name}, nil
}

func checkPartition(topic kadm.TopicDetail, partition int32) error {
	if _, exists := topic.Partitions[partition]; !exists {
		return fmt.Errorf("partition %d of topic %q %w", partition, topic.Topic, inspect.ErrNotFound)
	}
	return nil
}
