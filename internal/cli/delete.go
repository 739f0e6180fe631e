package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// newDeleteCommand returns a delete verb that goes on after a name fails.
func newDeleteCommand(flags *clientFlags, noun, short, example string, remove func(*client, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use:     "delete NAME...",
		Short:   short,
		Example: example,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				return usageErrorf("missing NAME")
			}
			return flags.run(cmd, func(ctx context.Context, c *client) error {
				deleted := []string{}
				var text strings.Builder
				var failures []error
				for _, name := range names {
					if err := remove(c, ctx, name); err != nil {
						failures = append(failures, err)
						continue
					}
					deleted = append(deleted, name)
					text.WriteString(sentence("Deleted %s %s.", noun, name))
				}
				return errors.Join(append(failures, c.result(map[string][]string{"deleted": deleted}, text.String()))...)
			})
		},
	}
}
