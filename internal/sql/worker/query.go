package worker

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/sql/host"
	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/session"
	"github.com/sillage-io/sillage/internal/sql/syntax"
)

const maxStatements = 100

// runQuery runs the console's script. The first failure ends it.
func (w *worker) runQuery(ctx context.Context, registry plan.Registry) error {
	order := &w.parent.Order
	statements, err := syntax.Script(order.Query.SQL)
	switch {
	case err != nil:
		return err
	case len(statements) == 0:
		return errors.New("there is no statement to run")
	case len(statements) > maxStatements:
		return fmt.Errorf("the script has more than %d statements; run it with `broker sql -f`", maxStatements)
	}
	if err := os.Setenv("TMPDIR", order.Dir); err != nil { // A query keeps its state there.
		return err
	}
	options := append(w.clientOptions("sillage-console"), kgo.SeedBrokers(order.Seed))
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	s := session.New(client, options, registry)
	s.Follow = order.Query.Follow
	for i, statement := range statements {
		if err := w.runStatement(ctx, s, statement, &result{Statement: i, follows: s.Follow}); err != nil {
			return err
		}
	}
	return nil
}

// runStatement reports the result whenever it has changed, and otherwise that the process lives.
func (w *worker) runStatement(ctx context.Context, s *session.Session, statement syntax.Source, out *result) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	run := func() error {
		err := s.Run(ctx, statement, out)
		if errors.Is(err, errEnoughRows) {
			err = nil
		}
		out.finish(err)
		return err
	}
	err := reportDuring(run, func() error { return w.tell(out) })
	return errors.Join(err, w.tell(out))
}

func (w *worker) tell(out *result) error {
	changed, err := out.takeChange()
	if err != nil {
		return err
	}
	return w.parent.Tell(host.Report{Result: changed})
}
