package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/backup"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/inspect"
)

type restore struct {
	only      []string
	overrides pairs
	resume    bool
	dryRun    bool
}

func newRestoreCommand() *cobra.Command {
	var r restore
	cmd := &cobra.Command{
		Use:   "restore DIR",
		Short: "Put a backup into a running cluster, with record offsets kept",
		Long: `Create a backup's topics, with every record at the offset that it had, then set
the configs and group offsets. The files are checked first, and no topic that
exists is touched. Keep the topics' clients away until it has finished.

Retention counts from the records' timestamps, so an old backup needs
-c retention.ms=-1 to be kept.`,
		Example: "  broker restore /backups/monday\n  broker restore /backups/monday --topic orders -c retention.ms=-1\n  broker restore /backups/monday --dry-run",
		Args:    exactArgs("DIR"),
	}
	flags := addClientFlags(cmd)
	cmd.Flags().StringSliceVar(&r.only, "topic", nil, "restore only the topics `NAME,...`, and the groups' offsets in them")
	cmd.Flags().VarP(&r.overrides, "config", "c", "give every topic this config; repeat for more")
	cmd.Flags().BoolVar(&r.resume, "resume", false, "go on with the topics that an interrupted restore of this backup made")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "check the files and the cluster, and change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("topic") && len(r.only) == 0 {
			return usageErrorf("--topic is empty")
		}
		manifest, err := r.open(args[0])
		if err != nil {
			return err
		}
		return flags.run(cmd, func(ctx context.Context, c *client) error { return r.run(ctx, c, args[0], manifest) })
	}
	return cmd
}

// open returns the part of a backup that is to be restored.
func (r *restore) open(dir string) (backup.Manifest, error) {
	manifest, err := backup.Open(dir)
	if err != nil || len(r.only) == 0 {
		return manifest, err
	}
	var names []string
	for _, topic := range manifest.Topics {
		names = append(names, topic.Name)
	}
	for _, name := range r.only {
		if !slices.Contains(names, name) {
			return manifest, fmt.Errorf("the backup has no topic %q; %s", name, suggest(name, names, "its manifest.json lists those that it has"))
		}
	}
	manifest.Topics = slices.DeleteFunc(manifest.Topics, func(topic backup.Topic) bool { return !slices.Contains(r.only, topic.Name) })
	manifest.Groups, manifest.BrokerDefaults = groupsWithin(manifest.Groups, manifest.Topics, false), nil
	return manifest, nil
}

func (r *restore) run(ctx context.Context, c *client, dir string, manifest backup.Manifest) error {
	creation, err := r.plan(ctx, c, manifest)
	if err == nil {
		err = eachPartition(ctx, manifest, func(_ context.Context, topicIndex, index int) error {
			return manifest.Topics[topicIndex].Partitions[index].Verify(dir)
		})
	}
	if err == nil {
		err = c.createRestoredTopics(ctx, creation, true)
	}
	if err != nil {
		return fmt.Errorf("%w; nothing was restored", err)
	}
	if r.dryRun {
		return c.reportBackup("Would restore", manifest)
	}
	if err := c.restoreAll(ctx, dir, manifest, creation); err != nil {
		return fmt.Errorf("%w; to go on, run this again with --resume", err)
	}
	return c.reportBackup("Restored", manifest)
}

// plan returns the topics to create.
func (r *restore) plan(ctx context.Context, c *client, manifest backup.Manifest) (creation []kmsg.CreateTopicsRequestTopic, _ error) {
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, c.Kafka)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(versions.SupportedFeatures, func(f kmsg.ApiVersionsResponseSupportedFeature) bool { return f.Name == metadata.VersionFeature }) {
		return nil, errors.New("only a Sillage cluster can keep the records' offsets, and this is not one")
	}
	cluster, err := c.Admin.Metadata(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the topics: %w", inspect.Refusal(err, ""))
	}
	reduced := 0
	for _, topic := range manifest.Topics {
		if existing, exists := cluster.Topics[topic.Name]; exists {
			if !r.resume && topic.Name == metadata.SchemaTopic {
				return nil, fmt.Errorf("the backup has schemas, and this cluster's registry is in use, so their ids could clash; name the other topics with --topic, "+
					"or pass --resume if an interrupted restore made %s", topic.Name)
			}
			if !r.resume || len(existing.Partitions) != len(topic.Partitions) {
				return nil, fmt.Errorf("topic %q exists; delete it, choose others with --topic, or pass --resume if an interrupted restore made it", topic.Name)
			}
			continue
		}
		if topic.Replicas > len(cluster.Brokers) {
			reduced++
		}
		configs := maps.Collect(maps.All(topic.Configs))
		for _, override := range r.overrides {
			if topic.Name != metadata.SchemaTopic {
				configs[override.key] = override.value
			}
		}
		create := kmsg.CreateTopicsRequestTopic{Topic: topic.Name, NumPartitions: int32(len(topic.Partitions)), ReplicationFactor: int16(min(topic.Replicas, len(cluster.Brokers)))}
		for name, value := range configs {
			create.Configs = append(create.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
		creation = append(creation, create)
	}
	if reduced > 0 {
		c.remark("%s had more replicas than this cluster's %s, and will have one on each.", plural(reduced, "topic"), plural(len(cluster.Brokers), "broker"))
	}
	return creation, nil
}

func (c *client) createRestoredTopics(ctx context.Context, creation []kmsg.CreateTopicsRequestTopic, validateOnly bool) error {
	for _, topic := range creation {
		request := kmsg.NewPtrCreateTopicsRequest()
		request.Topics, request.ValidateOnly, request.TimeoutMillis = []kmsg.CreateTopicsRequestTopic{topic}, validateOnly, int32(c.Timeout.Milliseconds())
		response, err := request.RequestWith(ctx, c.Kafka)
		if err == nil && len(response.Topics) == 1 {
			err = inspect.BrokerError(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
		}
		if err != nil {
			return fmt.Errorf("create topic %q: %w", topic.Topic, err)
		}
	}
	return nil
}

func (c *client) restoreAll(ctx context.Context, dir string, manifest backup.Manifest, creation []kmsg.CreateTopicsRequestTopic) error {
	// The defaults go first, as they may be what keeps old records.
	if err := c.setConfigs(ctx, kmsg.ConfigResourceTypeBroker, "", manifest.BrokerDefaults); err != nil {
		return err
	}
	if err := c.createRestoredTopics(ctx, creation, false); err != nil {
		return err
	}
	err := eachPartition(ctx, manifest, func(ctx context.Context, topicIndex, index int) error {
		topic := manifest.Topics[topicIndex]
		return c.restorePartition(ctx, dir, topic.Name, int32(index), topic.Partitions[index])
	})
	if err != nil {
		return err
	}
	for _, topic := range manifest.Topics {
		starts := inspect.Offsets{}
		for index, partition := range topic.Partitions {
			if partition.Start > 0 {
				starts[int32(index)] = partition.Start
			}
		}
		if len(starts) == 0 || topic.Name == metadata.SchemaTopic {
			continue
		}
		// A topic that is only compacted cannot be trimmed, and begins with a gap instead.
		if _, err := c.deleteRecords(ctx, topic.Name, starts); err != nil && !errors.Is(err, kerr.PolicyViolation) {
			return err
		}
	}
	for _, group := range manifest.Groups {
		if err := c.restoreGroup(ctx, group); err != nil {
			return fmt.Errorf("group %q: %w", group.Name, err)
		}
	}
	return nil
}

func (c *client) setConfigs(ctx context.Context, kind kmsg.ConfigResourceType, name string, configs map[string]string) error {
	if len(configs) == 0 {
		return nil
	}
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for key, value := range configs {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value})
	}
	request := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err == nil && len(response.Resources) == 1 {
		err = inspect.BrokerError(response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)
	}
	if err != nil {
		return fmt.Errorf("set the %v configs: %w", kind, err)
	}
	return nil
}
