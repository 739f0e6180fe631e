package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/inspect"
)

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
	details, err := c.Admin.ListTopicsWithInternal(ctx)
	if err != nil {
		return fmt.Errorf("list topics: %w", err)
	}
	summaries := []inspect.TopicSummary{}
	table := newTable("NAME", "PARTITIONS", "REPLICAS")
	for _, detail := range details.Sorted() {
		if internal || !detail.IsInternal {
			summary := inspect.SummarizeTopic(detail)
			summaries = append(summaries, summary)
			table.add(summary.Name, summary.Partitions, summary.Replicas)
		}
	}
	return c.result(summaries, table.String())
}

type topicDescription struct {
	Name       string                     `json:"name"`
	ID         string                     `json:"id"`
	Internal   bool                       `json:"internal"`
	Partitions []inspect.PartitionOffsets `json:"partitions"`
	Configs    []inspect.Config           `json:"configs"`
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
	partitions, err := c.PartitionOffsets(ctx, detail)
	if err != nil {
		return err
	}
	configs, err := c.Configs(ctx, inspect.TopicOwner(name))
	if inspect.IsDenial(err) && !allConfigs {
		configs = []inspect.Config{}
		c.remark("The configs are left out: showing them needs the permission describe-configs on the topic.")
	} else if err != nil {
		return err
	}
	description := topicDescription{
		Name:       name,
		ID:         base64.RawURLEncoding.EncodeToString(detail.ID[:]),
		Internal:   detail.IsInternal,
		Partitions: partitions,
		Configs:    slices.DeleteFunc(configs, func(config inspect.Config) bool { return !allConfigs && config.Source != "topic" }),
	}
	return c.result(description, description.text())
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
