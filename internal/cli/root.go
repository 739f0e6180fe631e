// Package cli holds the commands of the broker binary. All but serve, demo, log and cluster recover are
// ordinary Kafka clients. It is not offered to other programs.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// Main runs the process's command line and returns its exit code. The first
// SIGINT or SIGTERM cancels the command's context; a second ends the process.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return execute(ctx, newRootCommand())
}

func newRootCommand() *cobra.Command {
	root := newParentCommand("broker", "Sillage, a Kafka-compatible broker, and its command-line clients", `  broker demo
  broker serve
  broker topic create orders -p 3
  echo hello | broker produce orders
  broker consume orders --until end`)
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.AddCommand(newServeCommand(), newDemoCommand())
	root.AddCommand(newACLCommand(), newLogCommand())
	root.AddCommand(newQuotaCommand())
	root.AddCommand(newTxnCommand())
	root.AddCommand(newSchemaCommand())
	root.AddCommand(newTopicCommand(), newGroupCommand(), newProduceCommand(), newConsumeCommand(), newClusterCommand())
	root.AddCommand(newBackupCommand(), newRestoreCommand(), newHealthCommand(), newVersionCommand())
	root.AddCommand(newUserCommand(), newProfileCommand())
	root.AddCommand(newSQLCommand(), newSQLWorkerCommand())
	return root
}

func execute(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	root.PrintErrf("%s: %s\n", cmd.CommandPath(), printableLines(explainDenial(cmd, err).Error()))
	if errors.As(err, new(usageError)) {
		root.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

// newParentCommand returns a command that only holds others. Left to itself,
// cobra answers a misspelt verb with the help text and exit code 0.
func newParentCommand(name, short, example string) *cobra.Command {
	return &cobra.Command{
		Use:                        name,
		Short:                      short,
		Example:                    example,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		DisableFlagsInUseLine:      true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			hint := ""
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				hint = fmt.Sprintf("; did you mean %q?", similar[0])
			}
			return usageErrorf("unknown command %q%s", args[0], hint)
		},
	}
}
