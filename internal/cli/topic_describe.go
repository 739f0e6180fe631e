package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

type topicSummary struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
	Replicas   int    `json:"replicas"`
	Internal   bool   `json:"internal"`
}

func summarizeTopic(detail kadm.TopicDetail) topicSummary {
	return topicSummary{detail.Topic, len(detail.Partitions), len(detail.Partitions[0].Replicas), detail.IsInternal}
}

func newTopicListCommand(flags *clientFlags) *cobra.Command {
	var internal bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List topics",
		Example: `  broker topic list
  broker topic list --internal --format json`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.run(cmd, func(ctx context.Context, c *client) error { return c.listTopics(ctx, internal) })
		},
	}
	cmd.Flags().BoolVar(&internal, "internal", false, "include the cluster's own topics")
	return cmd
}

func (c *client) listTopics(ctx context.Context, internal bool) error {
	details, err := c.admin.ListTopicsWithInternal(ctx)
	if err != nil {
		return fmt.Errorf("list topics: %w", err)
	}
	summaries := []topicSummary{}
	table := newTable("NAME", "PARTITIONS", "REPLICAS")
	for _, detail := range details.Sorted() {
		if internal || !detail.IsInternal {
			summary := summarizeTopic(detail)
			summaries = append(summaries, summary)
			table.add(summary.Name, summary.Partitions, summary.Replicas)
		}
	}
	return c.result(summaries, table.String())
}

type topicDescription struct {
	Name       string                 `json:"name"`
	ID         string                 `json:"id"`
	Internal   bool                   `json:"internal"`
	Partitions []partitionDescription `json:"partitions"`
	Configs    []describedConfig      `json:"configs"`
}

// partitionDescription has no leader or offsets while the partition is offline.
type partitionDescription struct {
	Partition   int32   `json:"partition"`
	Leader      *int32  `json:"leader"`
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	StartOffset *int64  `json:"start_offset"`
	EndOffset   *int64  `json:"end_offset"`
}

func newTopicDescribeCommand(flags *clientFlags) *cobra.Command {
	var allConfigs bool
	cmd := &cobra.Command{
		Use:   "describe NAME",
		Short: "Show a topic's partitions, offsets and configs",
		Example: `  broker topic describe orders
  broker topic describe orders --all-configs`,
		Args: exactArgs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.run(cmd, func(ctx context.Context, c *client) error { return c.describeTopic(ctx, args[0], allConfigs) })
		},
	}
	cmd.Flags().BoolVar(&allConfigs, "all-configs", false, "also show the configs that are not set on the topic itself")
	return cmd
}

func (c *client) describeTopic(ctx context.Context, name string, allConfigs bool) error {
	detail, err := c.existingTopic(ctx, name)
	if err != nil {
		return err
	}
	bounds, err := c.extent(ctx, c.admin.ListEndOffsets, name, onlinePartitions(detail))
	if err != nil {
		return err
	}
	configs, err := c.configs(ctx, topicOwner(name))
	if isDenial(err) && !allConfigs {
		configs = []describedConfig{}
		c.remark("The configs are left out: showing them needs the permission describe-configs on the topic.")
	} else if err != nil {
		return err
	}
	description := topicDescription{
		Name:     name,
		ID:       base64.RawURLEncoding.EncodeToString(detail.ID[:]),
		Internal: detail.IsInternal,
		Configs:  slices.DeleteFunc(configs, func(config describedConfig) bool { return !allConfigs && config.Source != "topic" }),
	}
	for _, p := range detail.Partitions.Sorted() {
		partition := partitionDescription{Partition: p.Partition, Replicas: append([]int32{}, p.Replicas...), ISR: append([]int32{}, p.ISR...)}
		if end, online := bounds.end[p.Partition]; online {
			partition.Leader, partition.StartOffset, partition.EndOffset = &p.Leader, new(bounds.start[p.Partition]), &end
		}
		description.Partitions = append(description.Partitions, partition)
	}
	return c.result(description, description.text())
}

func onlinePartitions(topic kadm.TopicDetail) []int32 {
	return slices.DeleteFunc(topic.Partitions.Numbers(), func(p int32) bool { return topic.Partitions[p].Leader < 0 })
}

func (d topicDescription) text() string {
	summary := newTable("Topic", d.Name)
	summary.add("ID", d.ID)
	partitions := newTable("PARTITION", "LEADER", "REPLICAS", "ISR", "START", "END")
	for _, p := range d.Partitions {
		partitions.add(p.Partition, optional(p.Leader), joinIDs(p.Replicas), joinIDs(p.ISR), optional(p.StartOffset), optional(p.EndOffset))
	}
	text := summary.String() + "\n" + partitions.String()
	if len(d.Configs) == 0 {
		return text
	}
	return text + "\n" + configTable(d.Configs)
}
