package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/inspect"
)

// A configOwner is a topic or a group.
type configOwner struct {
	inspect.ConfigOwner
	// listing is the command that shows all its configs.
	listing string
}

func topicOwner(name string) configOwner {
	return configOwner{inspect.TopicOwner(name), "broker topic describe --all-configs"}
}

func groupOwner(name string) configOwner {
	return configOwner{inspect.GroupOwner(name), "broker group configs"}
}

func configTable(configs []inspect.Config) string {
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
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: owner.Kind, ResourceName: owner.Name}
	for _, config := range changes.set {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: kmsg.IncrementalAlterConfigOpSet, Name: config.key, Value: &config.value})
	}
	for _, key := range changes.unset {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: kmsg.IncrementalAlterConfigOpDelete, Name: key})
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, resource)
	response, err := request.RequestWith(ctx, c.Kafka)
	if err == nil {
		for _, result := range response.Resources {
			err = inspect.BrokerError(result.ErrorCode, result.ErrorMessage)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot change the configs of %s %q: %w%s", owner.Noun, owner.Name, err, flagHint(err))
	}
	return nil
}

// checkUnset catches misspellings: brokers accept the removal of any name.
func (changes *configChanges) checkUnset(ctx context.Context, c *client, owner configOwner) error {
	if len(changes.unset) == 0 {
		return nil
	}
	known, err := c.Configs(ctx, owner.ConfigOwner)
	if err != nil {
		return err
	}
	var names []string
	for _, config := range known {
		names = append(names, config.Name)
	}
	for _, key := range changes.unset {
		if !slices.Contains(names, key) {
			return fmt.Errorf("--unset %q is not a %s config; %s", key, owner.Noun, suggest(key, names, "see '"+owner.listing+"'"))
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
		text += sentence("Set %s=%s on %s %s.", config.key, config.value, owner.Noun, owner.Name)
	}
	for _, key := range changes.unset {
		text += sentence("Unset %s on %s %s.", key, owner.Noun, owner.Name)
	}
	return result, text
}
