package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/syntax"
)

// change asks for a change to the table or job of a name. The refusal excused, if any, is only noted.
func (s *Session) change(ctx context.Context, request catalog.Request, name syntax.Name, excused error, done string, out Output) error {
	request.Name = name.Text
	switch _, err := catalog.Ask(ctx, s.client, request); {
	case err == nil:
		out.Note(fmt.Sprintf("%s %s.", done, name.Text))
	case errors.Is(err, excused):
		out.Note(fmt.Sprintf("Nothing to do: %v.", err))
	default:
		return syntax.Errorf(name.Pos, "%w", err)
	}
	return nil
}

func excusing(asked bool, refusal error) error {
	if asked {
		return refusal
	}
	return nil
}

func (s *Session) createTable(ctx context.Context, statement *syntax.CreateTable, out Output) error {
	table, err := plan.Define(ctx, statement, s.registry)
	if err != nil {
		return err
	}
	if statement.Temporary {
		return s.createTemporary(statement, table, out)
	}
	request := catalog.Request{Action: catalog.CreateTable, Table: catalog.Table{Name: table.Name, Topic: table.Topic, SQL: table.SQL()}}
	err = s.change(ctx, request, statement.Name, excusing(statement.IfNotExists, catalog.ErrExists), "Created table", out)
	if errors.Is(err, kerr.GroupAuthorizationFailed) || errors.Is(err, catalog.ErrNoCatalog) {
		return fmt.Errorf("%w; CREATE TEMPORARY TABLE makes one for this session only", err)
	}
	return err
}

func (s *Session) createTemporary(statement *syntax.CreateTable, table *plan.Table, out Output) error {
	switch exists := s.temporary[table.Name] != nil; {
	case exists && statement.IfNotExists:
		out.Note(fmt.Sprintf("Nothing to do: temporary table %q already exists.", table.Name))
	case exists:
		return syntax.Errorf(statement.Name.Pos, "temporary table %q already exists", table.Name)
	case len(s.temporary) >= catalog.MaxTables:
		return syntax.Errorf(statement.Name.Pos, "the session has %d temporary tables, which is the limit", catalog.MaxTables)
	default:
		s.temporary[table.Name] = table
		out.Note(fmt.Sprintf("Created temporary table %s.", table.Name))
	}
	return nil
}

func (s *Session) dropTable(ctx context.Context, statement *syntax.DropTable, out Output) error {
	if name := statement.Name.Text; s.temporary[name] != nil {
		delete(s.temporary, name)
		out.Note(fmt.Sprintf("Dropped temporary table %s.", name))
		return nil
	}
	return s.change(ctx, catalog.Request{Action: catalog.DropTable}, statement.Name, excusing(statement.IfExists, catalog.ErrNotFound), "Dropped table", out)
}

// storedTables finds none on a cluster that has no catalog.
func (s *Session) storedTables(ctx context.Context, only string) ([]catalog.Table, error) {
	reply, err := catalog.Ask(ctx, s.client, catalog.Request{Action: catalog.ListTables, Name: only})
	if errors.Is(err, catalog.ErrNoCatalog) {
		return nil, nil
	}
	return reply.Tables, err
}

func (s *Session) showTables(ctx context.Context, out Output) error {
	tables, err := s.storedTables(ctx, "")
	if err != nil {
		return err
	}
	tables = slices.DeleteFunc(tables, func(t catalog.Table) bool { return s.temporary[t.Name] != nil })
	for _, table := range s.temporary {
		tables = append(tables, catalog.Table{Name: table.Name, Topic: table.Topic, Origin: catalog.Origin{Principal: "(temporary)"}})
	}
	slices.SortFunc(tables, func(a, b catalog.Table) int { return cmp.Compare(a.Name, b.Name) })
	return out.Rows(listing(tables,
		text("name", func(t catalog.Table) string { return t.Name }),
		text("topic", func(t catalog.Table) string { return t.Topic }),
		text("creator", func(t catalog.Table) string { return t.Origin.Principal }),
	))
}

func (s *Session) describeTable(ctx context.Context, name syntax.Name, out Output) error {
	table, err := s.tables(ctx).Table(name.Text)
	if err != nil {
		return err
	}
	if table == nil {
		return syntax.Errorf(name.Pos, "there is no table %q", name.Text)
	}
	columns, rows := table.Describe()
	return out.Rows(Batch{Columns: columns, Rows: rows})
}

// A finder is a plan.Catalog.
type finder func(name string) (*plan.Table, error)

func (f finder) Table(name string) (*plan.Table, error) { return f(name) }

// tables asks for each name once, so that one statement sees one definition.
func (s *Session) tables(ctx context.Context) finder {
	found := map[string]*plan.Table{}
	return func(name string) (*plan.Table, error) {
		if table := cmp.Or(s.temporary[name], found[name]); table != nil {
			return table, nil
		}
		stored, err := s.storedTables(ctx, name)
		if err != nil || len(stored) == 0 {
			return nil, err
		}
		if found[name], err = define(ctx, stored[0].SQL, s.registry); err != nil {
			return nil, fmt.Errorf("the stored definition of table %q: %w", name, err)
		}
		return found[name], nil
	}
}

func define(ctx context.Context, sql string, registry plan.Registry) (*plan.Table, error) {
	statement, err := parseStored[*syntax.CreateTable](sql)
	if err != nil {
		return nil, err
	}
	return plan.Define(ctx, statement, registry)
}

func parseStored[S syntax.Statement](sql string) (none S, _ error) {
	parsed, err := syntax.Parse(syntax.Source{Text: sql})
	if err != nil {
		return none, err
	}
	if statement, expected := parsed.(S); expected {
		return statement, nil
	}
	return none, errors.New("it is another kind of statement")
}
