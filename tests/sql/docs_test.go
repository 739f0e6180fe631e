// Package sql_test checks SQL's answers: against its reference page, and against SQLite.
package sql_test

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/tests/harness"
)

var example = regexp.MustCompile("(?s)```sql\n(.*?)```\n(?:```text\n(.*?)```)?")

func TestTheReferencesExamplesGiveTheirResults(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/sql.md")
	check(t, err)
	binary, err := harness.Binary()
	check(t, err)
	broker, err := harness.Start(harness.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, broker.Close()) })
	examples := example.FindAllStringSubmatch(string(page), -1)
	if len(examples) < 10 {
		t.Fatalf("found only %d examples", len(examples))
	}
	for _, example := range examples {
		var output, messages bytes.Buffer
		command := harness.Command(t.Context(), binary, "sql", "-b", broker.Addr, "-e", example[1])
		command.Stdout, command.Stderr = &output, &messages
		err := command.Run()
		switch want := example[2]; {
		case strings.HasPrefix(want, "line "):
			if err == nil || !strings.Contains(messages.String(), want) {
				t.Errorf("%sfails with %v: %s\nand the page says %s", example[1], err, &messages, want)
			}
		case err != nil:
			t.Fatalf("%sfails with %v: %s", example[1], err, &messages)
		case want != "" && output.String() != want:
			t.Errorf("%sprints\n%s%sand the page says\n%s", example[1], &output, &messages, want)
		}
	}
}

var check = expect.NoError
