package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/backup"
	"github.com/sillage-io/sillage/internal/inspect"
)

// saveGroups returns every group that has members, offsets or configs.
func (c *client) saveGroups(ctx context.Context) ([]backup.Group, error) {
	listed, err := inspect.Retry(ctx, &c.Client, func() (kadm.ListedGroups, error) { return c.Admin.ListGroups(ctx) })
	if err != nil {
		return nil, err
	}
	configs, err := c.saveGroupConfigs(ctx)
	if err != nil {
		return nil, err
	}
	names := slices.AppendSeq(listed.Groups(), maps.Keys(configs))
	slices.Sort(names)
	var groups []backup.Group
	for _, name := range slices.Compact(names) {
		group := backup.Group{Name: name, Share: listed[name].ProtocolType == "share", Configs: configs[name]}
		read := c.committedForBackup
		if group.Share {
			read = c.shareStartsForBackup
		}
		if group.Offsets, err = inspect.Retry(ctx, &c.Client, func() ([]backup.Offset, error) { return read(ctx, name) }); err != nil {
			return nil, fmt.Errorf("group %q: %w", name, err)
		}
		groups = append(groups, group)
	}
	return groups, nil
}

func (c *client) saveGroupConfigs(ctx context.Context) (map[string]map[string]string, error) {
	request := kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeGroupConfig)}}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil || response.Version == 0 { // which lists something else
		return nil, err
	}
	var names []string
	for _, resource := range response.ConfigResources {
		names = append(names, resource.Name)
	}
	return c.ownConfigs(ctx, kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigSourceGroupConfig, names...)
}

func (c *client) committedForBackup(ctx context.Context, group string) (saved []backup.Offset, _ error) {
	committed, err := c.Admin.FetchOffsets(ctx, group)
	if err != nil {
		return nil, err
	}
	for _, offset := range committed.Sorted() {
		saved = append(saved, backup.Offset{Topic: offset.Topic, Partition: offset.Partition, Offset: offset.At, Metadata: offset.Metadata})
	}
	return saved, committed.Error()
}

func (c *client) shareStartsForBackup(ctx context.Context, group string) (saved []backup.Offset, _ error) {
	request := kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err != nil {
		return nil, err
	}
	for _, described := range response.Groups {
		if err := inspect.BrokerError(described.ErrorCode, described.ErrorMessage); err != nil {
			return nil, err
		}
		for _, topic := range described.Topics {
			for _, partition := range topic.Partitions {
				if err := inspect.BrokerError(partition.ErrorCode, partition.ErrorMessage); err != nil {
					return nil, err
				}
				saved = append(saved, backup.Offset{Topic: topic.Topic, Partition: partition.Partition, Offset: partition.StartOffset})
			}
		}
	}
	return saved, nil
}

// groupsWithin keeps the offsets in topics, none past its partition's end, and the groups that are left with any.
func groupsWithin(groups []backup.Group, topics []backup.Topic, keepConfigured bool) []backup.Group {
	partitions := map[string][]backup.Partition{}
	for _, topic := range topics {
		partitions[topic.Name] = topic.Partitions
	}
	kept := []backup.Group{}
	for _, group := range groups {
		all := group.Offsets
		group.Offsets = nil
		for _, offset := range all {
			if known := partitions[offset.Topic]; offset.Offset >= 0 && offset.Partition >= 0 && int(offset.Partition) < len(known) {
				offset.Offset = min(offset.Offset, known[offset.Partition].End)
				group.Offsets = append(group.Offsets, offset)
			}
		}
		if len(group.Offsets) > 0 || keepConfigured && len(group.Configs) > 0 {
			kept = append(kept, group)
		}
	}
	return kept
}

func (c *client) restoreGroup(ctx context.Context, group backup.Group) error {
	if err := c.setConfigs(ctx, kmsg.ConfigResourceTypeGroupConfig, group.Name, group.Configs); err != nil || len(group.Offsets) == 0 {
		return err
	}
	write := c.commitRestored
	if group.Share {
		write = c.restoreShareStarts
	}
	if _, err := inspect.Retry(ctx, &c.Client, func() (any, error) { return nil, write(ctx, group) }); err != nil {
		return fmt.Errorf("set its offsets, which needs it to have no members: %w", err)
	}
	return nil
}

func (c *client) commitRestored(ctx context.Context, group backup.Group) error {
	var commit kadm.Offsets
	for _, offset := range group.Offsets {
		// The leader epochs of the cluster that was backed up mean nothing here.
		commit.Add(kadm.Offset{Topic: offset.Topic, Partition: offset.Partition, At: offset.Offset, LeaderEpoch: -1, Metadata: offset.Metadata})
	}
	return c.Admin.CommitAllOffsets(ctx, group.Name, commit)
}

func (c *client) restoreShareStarts(ctx context.Context, group backup.Group) error {
	request := kmsg.AlterShareGroupOffsetsRequest{GroupID: group.Name}
	for _, offset := range group.Offsets {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != offset.Topic {
			request.Topics = append(request.Topics, kmsg.AlterShareGroupOffsetsRequestTopic{Topic: offset.Topic})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: offset.Partition, StartOffset: offset.Offset})
	}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if err := inspect.BrokerError(partition.ErrorCode, partition.ErrorMessage); err != nil {
				return err
			}
		}
	}
	return inspect.BrokerError(response.ErrorCode, response.ErrorMessage)
}
