package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/internal/backup"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/inspect"
)

// partitionsAtOnce is how many partitions a backup or a restore copies at a time.
const partitionsAtOnce = 8

func newBackupCommand() *cobra.Command {
	var only []string
	cmd := &cobra.Command{
		Use:   "backup DIR",
		Short: "Copy topics, schemas, configs and group offsets to a folder",
		Long: `Copy a running cluster's topics, schemas, configs and group offsets to a new folder.

Each partition is copied up to where it ended when the backup began, without
open or aborted transactions. A compacted one may be copied further. The cluster
may be Apache Kafka.`,
		Example: "  broker backup /backups/monday\n  broker backup orders-only --topic orders",
		Args:    exactArgs("DIR"),
	}
	flags := addClientFlags(cmd)
	cmd.Flags().StringSliceVar(&only, "topic", nil, "copy only the topics `NAME,...`, and the groups that read them")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("topic") && len(only) == 0 {
			return usageErrorf("--topic is empty")
		}
		return flags.run(cmd, func(ctx context.Context, c *client) error {
			manifest, err := c.surveyForBackup(ctx, only)
			if err != nil {
				return err
			}
			if err := backup.Begin(args[0]); err != nil {
				return err
			}
			err = eachPartition(ctx, manifest, func(ctx context.Context, topicIndex, index int) error {
				topic := manifest.Topics[topicIndex]
				return c.savePartition(ctx, topic.Name, int32(index), &topic.Partitions[index], backup.NewWriter(args[0], topicIndex, index, &topic.Partitions[index]))
			})
			if err == nil {
				err = backup.Finish(args[0], manifest)
			}
			if err != nil {
				return fmt.Errorf("%w; the backup in %s is unfinished, and can be deleted", err, args[0])
			}
			return c.reportBackup("Saved", manifest)
		})
	}
	return cmd
}

// eachPartition stops at the first failure, and names its partition.
func eachPartition(ctx context.Context, manifest backup.Manifest, do func(ctx context.Context, topicIndex, index int) error) error {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(partitionsAtOnce)
	for topicIndex, topic := range manifest.Topics {
		for index := range topic.Partitions {
			running.Go(func() error {
				err := ctx.Err()
				if err == nil {
					err = do(ctx, topicIndex, index)
				}
				if err != nil {
					return fmt.Errorf("partition %d of topic %q: %w", index, topic.Name, err)
				}
				return nil
			})
		}
	}
	return running.Wait()
}

func (c *client) reportBackup(verb string, manifest backup.Manifest) error {
	result := struct {
		Topics  int   `json:"topics"`
		Records int64 `json:"records"`
		Bytes   int64 `json:"bytes"`
		Groups  int   `json:"groups"`
	}{Topics: len(manifest.Topics), Groups: len(manifest.Groups)}
	for _, topic := range manifest.Topics {
		for _, partition := range topic.Partitions {
			result.Records += partition.Records
			result.Bytes += partition.Bytes
		}
	}
	return c.result(result, sentence("%s %s (%s, %s) and %s.",
		verb, plural(result.Topics, "topic"), plural(result.Records, "record"), humanize.Bytes(uint64(result.Bytes)), plural(result.Groups, "group")))
}

// surveyForBackup reads the groups' offsets before the partitions' ends, so that no group is ahead of the records.
func (c *client) surveyForBackup(ctx context.Context, only []string) (backup.Manifest, error) {
	manifest := backup.Manifest{Taken: time.Now().UTC().Truncate(time.Second)}
	for _, name := range only {
		if _, err := c.existingTopic(ctx, name); err != nil {
			return manifest, err
		}
	}
	groups, err := c.saveGroups(ctx)
	if err != nil {
		return manifest, fmt.Errorf("read the groups: %w", inspect.Refusal(err, ""))
	}
	cluster, err := c.Admin.Metadata(ctx, only...)
	if err != nil {
		return manifest, fmt.Errorf("list the topics: %w", inspect.Refusal(err, ""))
	}
	maps.DeleteFunc(cluster.Topics, func(name string, topic kadm.TopicDetail) bool {
		return topic.IsInternal && name != metadata.SchemaTopic
	})
	manifest.ClusterID = cluster.Cluster
	if manifest.Topics, err = c.saveTopics(ctx, cluster.Topics); err != nil {
		return manifest, err
	}
	manifest.Groups = groupsWithin(groups, manifest.Topics, len(only) == 0)
	if len(only) == 0 {
		defaults, err := c.ownConfigs(ctx, kmsg.ConfigResourceTypeBroker, kmsg.ConfigSourceDynamicDefaultBrokerConfig, "")
		if err != nil {
			return manifest, err
		}
		manifest.BrokerDefaults = defaults[""]
	}
	return manifest, nil
}

func (c *client) saveTopics(ctx context.Context, details kadm.TopicDetails) ([]backup.Topic, error) {
	topics := []backup.Topic{}
	if len(details) == 0 {
		return topics, nil
	}
	configs, err := c.ownConfigs(ctx, kmsg.ConfigResourceTypeTopic, kmsg.ConfigSourceDynamicTopicConfig, details.Names()...)
	if err != nil {
		return nil, err
	}
	for _, detail := range details.Sorted() {
		if detail.Err != nil {
			return nil, fmt.Errorf("look up topic %q: %w", detail.Topic, inspect.Refusal(detail.Err, ""))
		}
		bounds, err := c.Extent(ctx, c.Admin.ListCommittedOffsets, detail.Topic, detail.Partitions.Numbers())
		if err != nil {
			return nil, err
		}
		topic := backup.Topic{Name: detail.Topic, Replicas: detail.Partitions.NumReplicas(), Configs: configs[detail.Topic]}
		for _, index := range bounds.End.Partitions() {
			topic.Partitions = append(topic.Partitions, backup.Partition{Start: bounds.Start[index], End: max(bounds.Start[index], bounds.End[index])})
		}
		topics = append(topics, topic)
	}
	return topics, nil
}

// ownConfigs returns, by resource, the configs that come from source. A secret has no value to return.
func (c *client) ownConfigs(ctx context.Context, kind kmsg.ConfigResourceType, source kmsg.ConfigSource, names ...string) (map[string]map[string]string, error) {
	const resourcesPerRequest = 500
	found := map[string]map[string]string{}
	for some := range slices.Chunk(names, resourcesPerRequest) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range some {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name})
		}
		response, err := request.RequestWith(ctx, c.Kafka)
		if err != nil {
			return nil, fmt.Errorf("read configs: %w", err)
		}
		for _, resource := range response.Resources {
			if err := inspect.BrokerError(resource.ErrorCode, resource.ErrorMessage); err != nil {
				return nil, fmt.Errorf("read the configs of %v %q: %w", kind, resource.ResourceName, err)
			}
			found[resource.ResourceName] = map[string]string{}
			for _, config := range resource.Configs {
				if config.Source == source && config.Value != nil {
					found[resource.ResourceName][config.Name] = *config.Value
				}
			}
		}
	}
	return found, nil
}
