package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/session"
	"github.com/sillage-io/sillage/internal/sql/syntax"
)

const shellHelp = `End each statement with a semicolon. Ctrl-C stops a query, and Ctrl-D leaves.

  CREATE [TEMPORARY] TABLE name (column TYPE, ...) WITH ('topic' = '...', 'format' = 'json');
  SHOW TABLES;  DESCRIBE name;  DROP TABLE name;
  SELECT ...;  INSERT INTO name SELECT ...;  EXPLAIN SELECT ...;
  CREATE JOB name AS INSERT INTO ... SELECT ...;
  SHOW JOBS;  DESCRIBE JOB name;  EXPLAIN JOB name;  PAUSE JOB name;  RESUME JOB name;  DROP JOB name;

  \follow   turns on, or off, keeping queries running as records come
  \quit     leaves
`

type shell struct {
	*client
	session *session.Session
	editor  *lineEditor
	// pending is the start of a statement.
	pending string
}

func runShell(ctx context.Context, c *client, s *session.Session) error {
	// From here Ctrl-C belongs to the statement that is running, and is ignored between them.
	signal.Reset(os.Interrupt)
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	sh := &shell{client: c, session: s, editor: newLineEditor(c.stderr)}
	c.remark(`End statements with a semicolon. \help lists them, and Ctrl-D leaves.`)
	for {
		line, err := sh.editor.read(ctx, sh.prompt())
		switch {
		case errors.Is(err, errLineCancelled):
			sh.pending = ""
		case errors.Is(err, errLineTooLong):
			sh.pending = ""
			sh.complain(err)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case !sh.enter(ctx, line):
			return nil
		}
	}
}

func (sh *shell) prompt() string {
	prompt := "sql> "
	if sh.session.Follow {
		prompt = "sql (follow)> "
	}
	if sh.pending != "" {
		return strings.Repeat(" ", len(prompt)-3) + "-> "
	}
	return prompt
}

// enter reports whether the shell goes on.
func (sh *shell) enter(ctx context.Context, line string) bool {
	if word := strings.ToLower(strings.Trim(line, " ;")); sh.pending == "" {
		switch word {
		case `\q`, `\quit`, "quit", "exit":
			return false
		case `\h`, `\?`, `\help`, "help":
			_, _ = io.WriteString(sh.stderr, shellHelp)
			return true
		case `\follow`:
			sh.session.Follow = !sh.session.Follow
			return true
		}
		if strings.HasPrefix(word, `\`) {
			sh.remark(`There is no command %.40s; see \help.`, word)
			return true
		}
	}
	statements, rest := syntax.Split(sh.pending + line + "\n")
	if sh.pending = rest.Text; len(sh.pending) > syntax.MaxStatementBytes {
		statements, sh.pending = append(statements, rest), "" // Parsing it says what is wrong.
	}
	for _, statement := range statements {
		sh.editor.remember(statement.Text + ";")
	}
	running, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	if err := sh.runStatements(running, sh.session, statements); running.Err() != nil {
		sh.pending = ""
		_, _ = io.WriteString(sh.stderr, "\nStopped.\n")
	} else if err != nil {
		sh.pending = ""
		sh.complain(err)
	}
	return true
}

func (sh *shell) complain(err error) {
	_, _ = io.WriteString(sh.stderr, "Error: "+printableLines(err.Error())+"\n")
}
