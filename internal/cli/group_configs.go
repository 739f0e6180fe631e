package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/inspect"
)

func newGroupConfigsCommand(flags *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "configs NAME",
		Short:   "Show a group's configs, and where each value comes from",
		Long:    "Show a group's configs, and where each value comes from. The group need not exist.",
		Example: "  broker group configs billing",
		Args:    exactArgs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.run(cmd, func(ctx context.Context, c *client) error {
				configs, err := c.Configs(ctx, inspect.GroupOwner(args[0]))
				if err != nil {
					return err
				}
				return c.result(configs, configTable(configs))
			})
		},
	}
}

func newGroupAlterCommand(flags *clientFlags) *cobra.Command {
	var changes configChanges
	cmd := &cobra.Command{
		Use:   "alter NAME",
		Short: "Change a group's configs",
		Long: `Change a group's configs. Those that are not named keep their values. The group
need not exist, and its configs outlive it. Classic groups ignore them.`,
		Example: `  broker group alter jobs -c share.auto.offset.reset=earliest
  broker group alter billing --unset consumer.session.timeout.ms`,
		Args: exactArgs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if changes.empty() {
				return usageErrorf("nothing to change; pass -c or --unset")
			}
			return flags.run(cmd, func(ctx context.Context, c *client) error {
				owner := groupOwner(args[0])
				if err := changes.apply(ctx, c, owner); err != nil {
					return err
				}
				changed, text := changes.report(owner)
				return c.result(struct {
					Name string `json:"name"`
					changedConfigs
				}{owner.Name, changed}, text)
			})
		},
	}
	changes.addFlags(cmd, "group")
	return cmd
}
