package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A configOwner is a topic or a group.
type configOwner struct {
	kind       kmsg.ConfigResourceType
	noun, name string
	// listing is the command that shows all its configs.
	listing string
}

func topicOwner(name string) configOwner {
	return configOwner{kmsg.ConfigResourceTypeTopic, "topic", name, "broker topic describe --all-configs"}
}

func groupOwner(name string) configOwner {
	return configOwner{kmsg.ConfigResourceTypeGroupConfig, "group", name, "broker group configs"}
}

// describedConfig's source is its owner's noun, broker or default.
type describedConfig struct {
	Name   string  `json:"name"`
	Value  *string `json:"value"`
	Source string  `json:"source"`
}

func (c *client) configs(ctx context.Context, owner configOwner) ([]describedConfig, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: owner.kind, ResourceName: owner.name}}
	response, err := request.RequestWith(ctx, c.kafka)
	configs := []describedConfig{}
	if err == nil {
		for _, resource := range response.Resources {
			err = brokerError(resource.ErrorCode, resource.ErrorMessage)
			for _, config := range resource.Configs {
				configs = append(configs, describedConfig{config.Name, config.Value, owner.source(config.Source)})
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the configs of %s %q: %w", owner.noun, owner.name, err)
	}
	slices.SortFunc(configs, func(a, b describedConfig) int { return cmp.Compare(a.Name, b.Name) })
	return configs, nil
}

func (o configOwner) source(source kmsg.ConfigSource) string {
	switch source {
	case kmsg.ConfigSourceDynamicTopicConfig, kmsg.ConfigSourceGroupConfig:
		return o.noun
	case kmsg.ConfigSourceDefaultConfig:
		return "default"
	}
	return "broker"
}

func configTable(configs []describedConfig) string {
	table := newTable("CONFIG", "VALUE", "SOURCE")
	for _, config := range configs {
		table.add(config.Name, optional(config.Value), config.Source)
	}
	return table.String()
}

// configChanges holds the flags -c and --unset.
type configChanges struct {
	set   pairs
	unset []string
}

func (changes *configChanges) addFlags(cmd *cobra.Command, noun string) {
	cmd.Flags().VarP(&changes.set, "config", "c", "a "+noun+" config to set; repeatable")
	cmd.Flags().StringArrayVar(&changes.unset, "unset", nil, "the `key` of a config to return to its default; repeatable")
}

func (changes *configChanges) empty() bool { return len(changes.set)+len(changes.unset) == 0 }

func (changes *configChanges) apply(ctx context.Context, c *client, owner configOwner) error {
	if changes.empty() {
		return nil
	}
	if err := changes.checkUnset(ctx, c, owner); err != nil {
		return err
	}
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: owner.kind, ResourceName: owner.name}
	for _, config := range changes.set {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: kmsg.IncrementalAlterConfigOpSet, Name: config.key, Value: &config.value})
	}
	for _, key := range changes.unset {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: kmsg.IncrementalAlterConfigOpDelete, Name: key})
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, resource)
	response, err := request.RequestWith(ctx, c.kafka)
	if err == nil {
		for _, result := range response.Resources {
			err = brokerError(result.ErrorCode, result.ErrorMessage)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot change the configs of %s %q: %w%s", owner.noun, owner.name, err, flagHint(err))
	}
	return nil
}

// checkUnset catches misspellings: brokers accept the removal of any name.
func (changes *configChanges) checkUnset(ctx context.Context, c *client, owner configOwner) error {
	if len(changes.unset) == 0 {
		return nil
	}
	known, err := c.configs(ctx, owner)
	if err != nil {
		return err
	}
	var names []string
	for _, config := range known {
		names = append(names, config.Name)
	}
	for _, key := range changes.unset {
		if !slices.Contains(names, key) {
			return fmt.Errorf("--unset %q is not a %s config; %s", key, owner.noun, suggest(key, names, "see '"+owner.listing+"'"))
		}
	}
	return nil
}

type changedConfigs struct {
	Set   map[string]string `json:"set"`
	Unset []string          `json:"unset"`
}

func (changes *configChanges) report(owner configOwner) (result changedConfigs, text string) {
	result = changedConfigs{map[string]string{}, append([]string{}, changes.unset...)}
	for _, config := range changes.set {
		result.Set[config.key] = config.value
		text += sentence("Set %s=%s on %s %s.", config.key, config.value, owner.noun, owner.name)
	}
	for _, key := range changes.unset {
		text += sentence("Unset %s on %s %s.", key, owner.noun, owner.name)
	}
	return result, text
}
