package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/inspect"
)

func newTopicCommand() *cobra.Command {
	cmd := newParentCommand("topic", "Create, inspect, change and delete topics", `  broker topic create orders -p 3
  broker topic describe orders`)
	flags := addClientFlags(cmd)
	cmd.AddCommand(
		newTopicCreateCommand(flags),
		newTopicListCommand(flags),
		newTopicDescribeCommand(flags),
		newTopicAlterCommand(flags),
		newTopicTrimCommand(flags),
		newDeleteCommand(flags, "topic", "Delete topics and all their records", "  broker topic delete orders", (*client).deleteTopic),
	)
	flags.completeNames(cmd, topicNames)
	return cmd
}

type topicCreation struct {
	partitions, replicas number
	configs              pairs
	ifNotExists          bool
}

func newTopicCreateCommand(flags *clientFlags) *cobra.Command {
	creation := topicCreation{partitions: number{least: 1, most: math.MaxInt32}, replicas: number{least: 1, most: math.MaxInt16}}
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a topic",
		Example: `  broker topic create orders
  broker topic create clicks -p 12 -r 3 -c retention.ms=86400000`,
		Args: exactArgs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.run(cmd, func(ctx context.Context, c *client) error { return creation.run(ctx, c, args[0]) })
		},
	}
	cmd.Flags().VarP(&creation.partitions, "partitions", "p", "number of partitions (default: the broker's num.partitions)")
	cmd.Flags().VarP(&creation.replicas, "replicas", "r", "replication factor (default: the cluster's)")
	cmd.Flags().VarP(&creation.configs, "config", "c", "a topic config, under Kafka's name; repeatable")
	cmd.Flags().BoolVar(&creation.ifNotExists, "if-not-exists", false, "succeed, changing nothing, if the topic exists")
	return cmd
}

func (t *topicCreation) run(ctx context.Context, c *client, name string) error {
	configs := map[string]*string{}
	for _, config := range t.configs {
		configs[config.key] = &config.value
	}
	response, err := c.Admin.CreateTopic(ctx, int32(t.partitions.or(-1)), int16(t.replicas.or(-1)), configs, name)
	exists := errors.Is(err, kerr.TopicAlreadyExists)
	switch {
	case exists && !t.ifNotExists:
		return fmt.Errorf("topic %q already exists; change it with 'broker topic alter', or pass --if-not-exists", name)
	case !exists && err != nil:
		return fmt.Errorf("cannot create topic %q: %w%s", name, inspect.Refusal(err, response.ErrMessage), flagHint(err))
	}
	detail, err := c.awaitTopic(ctx, name, 1)
	if inspect.IsDenial(err) { // The right to create a topic does not include the right to describe it.
		text := sentence("Created topic %s.", name)
		if exists {
			text = sentence("Topic %s already exists.", name)
		}
		return c.result(map[string]any{"name": name, "created": !exists}, text)
	}
	if err != nil {
		return err
	}
	result := struct {
		inspect.TopicSummary
		Created bool `json:"created"`
	}{inspect.SummarizeTopic(detail), !exists}
	format := "Created topic %s with %s and %s.\n"
	if exists {
		format = "Topic %s already exists, with %s and %s.\n"
	}
	return c.result(result, fmt.Sprintf(format, printable(name), plural(result.Partitions, "partition"), plural(result.Replicas, "replica")))
}

// flagHint points from a broker's refusal to the flag that caused it.
func flagHint(err error) string {
	switch {
	case errors.Is(err, kerr.InvalidPartitions):
		return "; check -p"
	case errors.Is(err, kerr.InvalidReplicationFactor):
		return "; check -r"
	case errors.Is(err, kerr.InvalidConfig):
		return "; check -c"
	}
	return ""
}

type topicAlteration struct {
	partitions number
	configs    configChanges
}

func newTopicAlterCommand(flags *clientFlags) *cobra.Command {
	alteration := topicAlteration{partitions: number{least: 1, most: math.MaxInt32}}
	cmd := &cobra.Command{
		Use:   "alter NAME",
		Short: "Add partitions to a topic, or change its configs",
		Long: `Add partitions to a topic, or change its configs. Configs that are not named keep
their values. After partitions are added, a key may map to another partition.`,
		Example: `  broker topic alter orders -p 6
  broker topic alter orders -c retention.ms=3600000 --unset retention.bytes`,
		Args: exactArgs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !alteration.partitions.set && alteration.configs.empty() {
				return usageErrorf("nothing to change; pass -p, -c or --unset")
			}
			return flags.run(cmd, func(ctx context.Context, c *client) error { return alteration.run(ctx, c, args[0]) })
		},
	}
	cmd.Flags().VarP(&alteration.partitions, "partitions", "p", "the new total of partitions, which can only grow")
	alteration.configs.addFlags(cmd, "topic")
	return cmd
}

func (t *topicAlteration) run(ctx context.Context, c *client, name string) error {
	detail, err := c.existingTopic(ctx, name)
	if err != nil {
		return err
	}
	current := len(detail.Partitions)
	wanted := int(t.partitions.or(int64(current)))
	if wanted < current {
		return fmt.Errorf("topic %q has %s, and -p %d would remove some; partitions can only be added", name, plural(current, "partition"), wanted)
	}
	grow := func(request func(context.Context, int, ...string) (kadm.CreatePartitionsResponses, error)) error {
		if wanted == current {
			return nil
		}
		responses, err := request(ctx, wanted, name)
		if err = errors.Join(err, responses[name].Err); err != nil {
			return fmt.Errorf("cannot add partitions to topic %q: %w%s", name, inspect.Refusal(err, responses[name].ErrMessage), flagHint(err))
		}
		return nil
	}
	// Growth cannot be undone, so it is checked first and done last.
	if err := grow(c.Admin.ValidateUpdatePartitions); err != nil {
		return err
	}
	if err := t.configs.apply(ctx, c, topicOwner(name)); err != nil {
		return err
	}
	if err := grow(c.Admin.UpdatePartitions); err != nil {
		return err
	}
	if _, err := c.awaitTopic(ctx, name, wanted); err != nil {
		return err
	}
	return t.report(c, name, wanted)
}

func (t *topicAlteration) report(c *client, name string, partitions int) error {
	changed, text := t.configs.report(topicOwner(name))
	if t.partitions.set {
		text = sentence("Topic %s has %s.", name, plural(partitions, "partition")) + text
	}
	return c.result(struct {
		Name       string `json:"name"`
		Partitions int    `json:"partitions"`
		changedConfigs
	}{name, partitions, changed}, text)
}

func (c *client) deleteTopic(ctx context.Context, name string) error {
	if _, err := c.existingTopic(ctx, name); err != nil {
		return err
	}
	response, err := c.Admin.DeleteTopic(ctx, name)
	if err != nil {
		return fmt.Errorf("cannot delete topic %q: %w", name, inspect.Refusal(err, response.ErrMessage))
	}
	return nil
}
