package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
)

const maxConcurrentPeeks = 16

// PartitionLag has no end or lag while the partition is offline.
type PartitionLag struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Committed *int64  `json:"committed_offset"`
	EndOffset *int64  `json:"end_offset"`
	Lag       *int64  `json:"lag"`
	TimeLag   *Millis `json:"time_lag_ms"`
	Member    *string `json:"member"`
}

// committedOffsets returns a group's offsets by topic.
func (c *Client) committedOffsets(ctx context.Context, group string) (map[string]Offsets, error) {
	fetched, err := Retry(ctx, c, func() (kadm.OffsetResponses, error) { return c.Admin.FetchOffsets(ctx, group) })
	if err == nil {
		err = fetched.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %q: %w", group, Refusal(err, ""))
	}
	committed := map[string]Offsets{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At < 0 {
			return
		}
		if committed[o.Topic] == nil {
			committed[o.Topic] = Offsets{}
		}
		committed[o.Topic][o.Partition] = o.At
	})
	return committed, nil
}

// GroupOffsets returns where a group of either kind resumes.
func (c *Client) GroupOffsets(ctx context.Context, group string, isShare bool) (map[string]Offsets, kadm.ShareOffsets, error) {
	if isShare {
		return c.shareOffsets(ctx, group)
	}
	committed, err := c.committedOffsets(ctx, group)
	return committed, nil, err
}

// measureLag covers every partition of the topics that the group has committed
// on or is assigned, since a partition that it has never read holds it back too.
func (c *Client) measureLag(ctx context.Context, group *Group) error {
	isShare := group.Type == ShareGroupType
	committed, shared, err := c.GroupOffsets(ctx, group.Name, isShare)
	if err != nil {
		return err
	}
	topics := slices.Collect(maps.Keys(committed))
	for _, member := range group.Members {
		topics = slices.AppendSeq(topics, maps.Keys(member.Assignment))
	}
	slices.Sort(topics)
	for _, topic := range slices.Compact(topics) {
		lags, err := c.topicLag(ctx, topic, committed[topic])
		if IsDenial(err) {
			c.Remark("The lag of group %s leaves out topic %s, which you may not describe.", group.Name, topic)
		} else if err != nil {
			return err
		}
		for _, member := range group.Members {
			for _, partition := range member.Assignment[topic] {
				if partition >= 0 && int(partition) < len(lags) {
					lags[partition].Member = &member.ID
				}
			}
		}
		for i := 0; isShare && i < len(lags); i++ {
			lags[i].useShareLag(shared)
		}
		group.Partitions = append(group.Partitions, lags...)
	}
	for _, p := range group.Partitions {
		if p.Lag != nil {
			group.Lag = new(OrZero(group.Lag) + *p.Lag)
		}
		if p.TimeLag != nil {
			group.TimeLag = new(max(OrZero(group.TimeLag), *p.TimeLag))
		}
	}
	return nil
}

// topicLag returns a lag for each partition in order, or none if the topic is gone.
func (c *Client) topicLag(ctx context.Context, name string, committed Offsets) ([]PartitionLag, error) {
	topic, err := c.Topic(ctx, name)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	bounds, err := c.Extent(ctx, c.Admin.ListEndOffsets, name, OnlinePartitions(topic))
	if err != nil {
		return nil, err
	}
	lags := make([]PartitionLag, len(topic.Partitions))
	var peeks errgroup.Group
	peeks.SetLimit(maxConcurrentPeeks)
	for i := range lags {
		lag, partition := &lags[i], int32(i)
		lag.Topic, lag.Partition = name, partition
		if offset, ok := committed[partition]; ok {
			lag.Committed = &offset
		}
		end, online := bounds.End[partition]
		if !online {
			continue
		}
		next := min(max(committed[partition], bounds.Start[partition]), end)
		lag.EndOffset, lag.Lag = &end, new(end-next)
		peeks.Go(func() error {
			// A failed read leaves only this cell unknown: the right to describe
			// a topic does not include the right to read it.
			switch oldest, err := c.FirstRecord(ctx, topic, partition, next, end); {
			case err == nil && oldest == nil:
				lag.TimeLag = new(Millis(0))
			case err == nil && oldest.Timestamp.UnixMilli() >= 0:
				lag.TimeLag = new(Millis(max(0, time.Since(oldest.Timestamp).Milliseconds())))
			}
			return ctx.Err()
		})
	}
	return lags, peeks.Wait()
}

// OrZero reads nil as the zero value.
func OrZero[T any](value *T) (result T) {
	if value != nil {
		result = *value
	}
	return result
}

// Millis is a duration that is a number in JSON, and two units at most in a table.
type Millis int64

func (m Millis) String() string {
	const second, minute, hour, day = 1000, 60 * 1000, 60 * 60 * 1000, 24 * 60 * 60 * 1000
	switch {
	case m < minute:
		return (time.Duration(m) * time.Millisecond).Truncate(100 * time.Millisecond).String()
	case m < hour:
		return fmt.Sprintf("%dm%ds", m/minute, m%minute/second)
	case m < day:
		return fmt.Sprintf("%dh%dm", m/hour, m%hour/minute)
	}
	return fmt.Sprintf("%dd%dh", m/day, m%day/hour)
}
