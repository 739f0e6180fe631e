package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/cli/input"
	"github.com/sillage-io/sillage/internal/schema/serde"
	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/session"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/worker"
)

const (
	maxScriptBytes   = 16 << 20
	sqlWorkerCommand = "sql-worker"
)

type sqlOptions struct {
	execute []string
	file    string
	follow  bool
	mode    plan.Mode
}

func newSQLCommand() *cobra.Command {
	var o sqlOptions
	cmd := &cobra.Command{
		Use:   "sql",
		Short: "Query topics with SQL, and run jobs in the cluster",
		Long: `Run the statements of -e, of -f or of standard input, or open a shell.

A SELECT runs in this process. It reads to the topics' current end and prints
the whole answer, or with --follow keeps going. Tables and jobs are kept in
the cluster, and the brokers run the jobs. The first failure ends a script.`,
		Example: `  broker sql
  broker sql -e "CREATE TABLE orders (customer STRING, total DOUBLE) WITH ('topic' = 'orders', 'format' = 'json')"
  broker sql -e "SELECT customer, SUM(total) FROM orders GROUP BY customer" --follow
  broker sql -f report.sql --format json
  broker sql -e "SHOW JOBS"`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageErrorf("unexpected argument %.60q; give statements with -e, or a file with -f", args[0])
			}
			return o.check(cmd)
		},
	}
	flags := addClientFlags(cmd)
	addRegistryFlag(cmd)
	cmd.Flags().StringArrayVarP(&o.execute, "execute", "e", nil, "run `STATEMENTS` and exit; repeat for more")
	cmd.Flags().StringVarP(&o.file, "file", "f", "", "run the statements of `FILE` and exit; - is standard input")
	cmd.Flags().BoolVar(&o.follow, "follow", false, "keep a SELECT or an INSERT running as records come, until Ctrl-C")
	cmd.Flags().Var(oneOf(&o.mode, plan.Append, plan.Update, plan.Complete), "mode", "what --follow prints: final rows, each change, or the whole result anew (default: append if possible, else complete)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		interactive := len(o.execute) == 0 && o.file == "" && canPrompt(cmd)
		var statements []syntax.Source
		if !interactive {
			var err error
			if statements, err = o.statements(cmd); err != nil {
				return err
			}
		}
		// Dying of SIGPIPE would leave a query's temporary state behind.
		signal.Ignore(syscall.SIGPIPE)
		return flags.run(cmd, func(ctx context.Context, c *client) error {
			s := c.newSession()
			if s.Follow, s.Mode = o.follow, o.mode; interactive {
				return runShell(ctx, c, s)
			}
			if err := c.runStatements(ctx, s, statements); !errors.Is(err, syscall.EPIPE) {
				return err
			}
			return nil
		})
	}
	return cmd
}

func (o *sqlOptions) check(cmd *cobra.Command) error {
	switch {
	case cmd.Flag("file").Changed && o.file == "":
		return usageErrorf("-f is empty")
	case len(o.execute) > 0 && o.file != "":
		return usageErrorf("give -e or -f, not both")
	case o.mode != "" && !o.follow:
		return usageErrorf("--mode needs --follow; without it, a SELECT prints only its final answer")
	}
	return nil
}

func (o *sqlOptions) statements(cmd *cobra.Command) (statements []syntax.Source, _ error) {
	scripts := o.execute
	if len(scripts) == 0 {
		script, err := o.readScript(cmd)
		if err != nil {
			return nil, err
		}
		scripts = []string{script}
	}
	for _, script := range scripts {
		more, err := syntax.Script(script)
		if err != nil {
			return nil, err
		}
		statements = append(statements, more...)
	}
	if len(statements) == 0 && len(o.execute) > 0 {
		return nil, usageErrorf("-e has no statement")
	}
	return statements, nil
}

func (o *sqlOptions) readScript(cmd *cobra.Command) (string, error) {
	name, source := "standard input", cmd.InOrStdin()
	if o.file != "" && o.file != "-" {
		file, err := os.Open(o.file)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }()
		name, source = o.file, file
	}
	script, err := interruptibly(cmd.Context(), func() (string, error) { return input.ReadText(source, maxScriptBytes) })
	if err != nil {
		return "", fmt.Errorf("read %s: %w", name, err)
	}
	return script, nil
}

// interruptibly abandons a read that cannot be cancelled.
func interruptibly(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", errInterrupted
	}
}

func (c *client) newSession() *session.Session {
	return session.New(c.Kafka, c.options, sync.OnceValues(func() (*serde.Registry, error) {
		registry, err := c.registry()
		if err != nil {
			return nil, err
		}
		return serde.New(registry), nil
	}))
}

// runStatements stops at the first that fails or is interrupted.
func (c *client) runStatements(ctx context.Context, s *session.Session, statements []syntax.Source) error {
	for _, statement := range statements {
		if err := ctx.Err(); err != nil {
			return err
		}
		out := &sqlOutput{printer: c.printer, live: s.Follow}
		if err := s.Run(ctx, statement, out); err != nil {
			out.abandon()
			return registryFailure(err)
		}
		if err := out.finish(); err != nil {
			return err
		}
	}
	return nil
}

func newSQLWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:     sqlWorkerCommand + " JOB",
		Short:   "Run a broker's share of a SQL job, or a query of its console. Only a broker starts this",
		Example: "  broker " + sqlWorkerCommand + " daily_fares",
		Hidden:  true,
		Args:    exactArgs("JOB"),
		RunE:    func(cmd *cobra.Command, _ []string) error { return worker.Run(cmd.Context()) },
	}
}
