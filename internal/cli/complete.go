package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completionTimeout keeps the shell from hanging on a broker that does not answer.
const completionTimeout = 2 * time.Second

type nameLister func(context.Context, *client) ([]string, error)

func topicNames(ctx context.Context, c *client) ([]string, error) {
	topics, err := c.Admin.ListTopics(ctx)
	return topics.Names(), err
}

func groupNames(ctx context.Context, c *client) ([]string, error) {
	groups, err := c.Admin.ListGroups(ctx)
	return groups.Groups(), err
}

// completeNames makes the shell offer the cluster's names for the first argument of cmd, or of the verbs under it.
func (f *clientFlags) completeNames(cmd *cobra.Command, list nameLister) {
	for _, verb := range cmd.Commands() {
		if verb.Name() != "create" && verb.Name() != "list" {
			f.completeNames(verb, list)
		}
	}
	if cmd.HasSubCommands() {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		// With no broker to ask, there is nothing to offer.
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		cmd.SetContext(ctx)
		_ = f.run(cmd, func(ctx context.Context, c *client) (err error) {
			names, err = list(ctx, c)
			return err
		})
		// Some shells evaluate what they are offered, and a group's name can be any text.
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, prefix) || strings.Trim(name, shellSafe) != ""
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

const shellSafe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
