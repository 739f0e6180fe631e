package cli

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/inspect"
)

func TestWrongUsageExitsWithTwo(t *testing.T) {
	for line, want := range map[string]string{
		"topic lst":                                  `did you mean "list"`,
		"topic create":                               "missing NAME",
		"topic create a b":                           `unexpected argument "b"`,
		"topic create a -p 0":                        "from 1 to",
		"topic create a -c retention.ms":             "key=value",
		"topic alter a":                              "nothing to change",
		"topic trim a":                               "missing --before",
		"topic list --format yaml":                   "text|json",
		"topic list -b localhost":                    "not HOST:PORT",
		"topic list --username=":                     "--username is empty",
		"user create":                                "missing NAME",
		"user create a --iterations 1":               "from 4096 to 16384",
		"group seek g":                               "missing --to",
		"group delete":                               "missing NAME",
		"produce t --key-field id":                   "needs --input jsonl or --input csv",
		"produce t --input jsonl --delimiter ;":      "needs --input csv",
		"produce t --input csv --delimiter ;;":       "one ASCII character",
		"produce t --input csv -k a --key-field b":   "not both",
		"consume t --until 5":                        "end|TIME, not OFFSET",
		"consume t --from 01/02/2024":                "YYYY-MM-DD",
		"consume t --from 1h --until 2h":             "earlier than",
		"consume t --group g --partition 0":          "not both",
		"consume t --from 9999999999999999999999999": "too large",
	} {
		root := newRootCommand()
		var stdout, stderr bytes.Buffer
		root.SetOut(&stdout)
		root.SetErr(&stderr)
		// Should a check be missing, the command must not find someone's broker.
		root.SetArgs(append(strings.Fields(line), "-b", "none"))
		if code := execute(t.Context(), root); code != exitUsage || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit %d, stdout %q, stderr %q; want %q", line, code, &stdout, &stderr, want)
		}
	}
}

func TestEveryHelpHasAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(newRootCommand())
}

var testNow = time.Date(2024, 3, 10, 12, 0, 0, 0, time.UTC)

func TestParsePosition(t *testing.T) {
	ago := func(d time.Duration) position { return position{kind: atTime, time: testNow.Add(-d)} }
	for text, want := range map[string]position{
		"start":            {kind: atStart},
		"end":              {kind: atEnd},
		"010":              {kind: atOffset, offset: 10},
		"1709287200":       {kind: atOffset, offset: 1709287200},
		"90s":              ago(90 * time.Second),
		"-1h30m":           ago(90 * time.Minute),
		"1.5d":             ago(36 * time.Hour),
		"1w1d1h ago":       ago(193 * time.Hour),
		"2024-03-10":       ago(12 * time.Hour),
		"2024-03-10 11:00": ago(time.Hour),
		"99999999999w":     {kind: atTime, time: time.Unix(0, 0).UTC()},
		"":                 {},
		"-5":               {},
		"1y":               {},
		"1..5h":            {},
	} {
		got, err := parsePosition(text, testNow)
		if got != want || (err != nil) != (want.kind == noPosition) {
			t.Errorf("%q gave %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func FuzzParsePosition(f *testing.F) {
	f.Add("1w2.5d3h ago")
	f.Add("2024-03-10T11:00+01")
	f.Fuzz(func(t *testing.T, text string) {
		at, err := parsePosition(text, testNow)
		if err == nil && (at.offset < 0 || at.kind == atTime && at.time.UnixMilli() < 0) {
			t.Fatalf("%q gave %+v, which the protocol would read as a special value", text, at)
		}
	})
}

func TestTablesAlignAndEscape(t *testing.T) {
	table := newTable("NAME", "LAG")
	table.add("注文", inspect.Millis(1250))
	table.add("a\x1b[2J\n\xff\u202e", inspect.Millis(26*3600*1000))
	table.add("", inspect.Millis(61000))
	want := `NAME                  LAG
注文                  1.2s
a\x1b[2J\n\xff\u202e  1d2h
-                     1m1s
`
	if got := table.String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestValuesAreEscapedOnlyOnATerminal(t *testing.T) {
	for terminal, want := range map[bool]string{false: "a\x1b[2J\tb\n", true: "a\\x1b[2J\\tb\n"} {
		var out bytes.Buffer
		w := newRecordWriter(&printer{stdout: &out})
		w.terminal = terminal
		if err := errors.Join(w.write(kgo.StringRecord("a\x1b[2J\tb"), decodedRecord{}), w.flush()); err != nil || out.String() != want {
			t.Errorf("terminal %v: got %q, %v", terminal, &out, err)
		}
	}
}

func TestDeliveryAccountsForEveryLine(t *testing.T) {
	silence := errors.New("no answer")
	outcomes := []error{nil, kerr.InvalidRecord, kerr.InvalidRecord, nil, kerr.InvalidRecord, silence, kerr.RequestTimedOut}
	var round []lineRecord
	for i := range outcomes {
		round = append(round, lineRecord{i + 2, new(kgo.Record)})
	}
	var sent delivery
	if err := sent.account(new(produceTarget), round, outcomes); err == nil || !strings.HasPrefix(err.Error(), "line 3: ") {
		t.Errorf("failure = %v", err)
	}
	const want = "Stored 2 records in t. Lines not stored: 3-4, 6. Lines that may or may not be stored: 7-8. Nothing after the record on line 8 was sent."
	if got := sent.shortfall("t"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
