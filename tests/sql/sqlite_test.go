//go:build clients

package sql_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/embedded"
	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
	"github.com/sillage-io/sillage/tests/harness"
)

var (
	seeds     = flag.Int("seeds", 3, "data sets, each with 100 generated queries")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first data set")
)

const (
	queriesPerSeed = 100
	maxAnswerRows  = 3000
)

// Each query runs twice: bounded, on a broker's partitioned topics; and running, in a driver, with watermarks that
// move, a restart and a random output mode. What then stands must be SQLite's answer.
func TestGeneratedQueriesAgreeWithSQLite(t *testing.T) {
	t.Parallel()
	known := newCatalog(t)
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
			data := newDataset(t, g)
			broker := load(t, data)
			var queries []text
			var ordered []bool
			for range queriesPerSeed {
				q, isOrdered := g.outermost()
				queries, ordered = append(queries, q), append(ordered, isOrdered)
			}
			compared, empty := 0, 0
			for i, want := range askSQLite(t, data, queries) {
				if len(want) > maxAnswerRows {
					continue
				}
				if compared++; len(want) == 0 {
					empty++
				}
				t.Run(fmt.Sprint(i), func(t *testing.T) {
					c := &comparison{t: t, query: queries[i], ordered: ordered[i], want: want}
					c.bounded(known, broker)
					c.running(known, data, &generator{Rand: rand.New(rand.NewPCG(seed, uint64(i)))})
				})
			}
			if t.Logf("%d queries compared, %d with no rows", compared, empty); compared-empty < queriesPerSeed/2 {
				t.Error("too few queries have rows")
			}
		})
	}
}

func load(t *testing.T, data *dataset) (address string) {
	address = embedded.StartForTest(t).Addr()
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	check(t, err)
	defer client.Close()
	for topic, partitions := range map[string]int32{"a": 3, "b": 1, "dims": 2} {
		_, err := kadm.NewClient(client).CreateTopic(t.Context(), partitions, 1, map[string]*string{"retention.ms": new("-1")}, topic)
		check(t, err)
	}
	var copies []*kgo.Record
	for _, r := range data.records {
		copies = append(copies, &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value, Timestamp: r.Timestamp})
	}
	check(t, client.ProduceSync(t.Context(), copies...).FirstErr())
	return address
}

func askSQLite(t *testing.T, data *dataset, queries []text) (answers [][]string) {
	var texts []string
	for _, q := range queries {
		texts = append(texts, q.sqlite)
	}
	request, err := json.Marshal(map[string]any{"rows": data.rows, "queries": texts})
	check(t, err)
	command := harness.Command(t.Context(), "python3", "answers.py")
	command.Stdin, command.Stderr = bytes.NewReader(request), os.Stderr
	output, err := command.Output()
	check(t, err)
	for line := range bytes.Lines(output) {
		var rows [][]any
		check(t, json.Unmarshal(line, &rows))
		answers = append(answers, rowTexts(rows))
	}
	return answers
}

func rowTexts(rows [][]any) (texts []string) {
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if number, ok := cell.(float64); ok {
				cells[i] = fmt.Sprintf("%.13g", number+0) // which makes -0 zero
			} else {
				cells[i] = fmt.Sprintf("%#v", cell)
			}
		}
		texts = append(texts, strings.Join(cells, ", "))
	}
	return texts
}

type comparison struct {
	t       *testing.T
	query   text
	ordered bool
	want    []string
}

// Helper and Fatalf make a failure of the driver show its query.
func (c *comparison) Helper() {}
func (c *comparison) Fatalf(format string, args ...any) {
	c.t.Fatalf("%s\n%s", c.query.ours, fmt.Sprintf(format, args...))
}

func (c *comparison) check(err error) {
	if err != nil {
		c.Fatalf("%v", err)
	}
}

func (c *comparison) compile(options plan.Options) (*stream.Pipeline, *plan.Plan, *plan.Result) {
	statement, err := syntax.Parse(syntax.Source{Text: c.query.ours})
	c.check(err)
	pipeline := stream.New("generated")
	compiled, err := plan.Compile(c.t.Context(), pipeline, statement, options)
	c.check(err)
	result := compiled.NewResult()
	compiled.Rows.ToSink("result", stream.SinkFunc[value.Row](func(_ context.Context, records []stream.Record[value.Row]) error {
		for _, record := range records {
			if record.Retraction && compiled.Mode == plan.Append {
				return fmt.Errorf("a row is retracted in the mode append")
			}
			if err := result.Apply(record.Value, record.Retraction); err != nil {
				return err
			}
		}
		return nil
	}))
	return pipeline, compiled, result
}

func (c *comparison) bounded(known catalog, broker string) {
	pipeline, compiled, result := c.compile(plan.Options{Catalog: known, Bounded: true})
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	c.check(pipeline.Run(ctx, stream.Brokers(broker), stream.Bounded(), stream.Standalone()))
	c.compare(compiled, result)
}

var valuesStep = regexp.MustCompile(`values-\d+`)

func (c *comparison) running(known catalog, data *dataset, g *generator) {
	options := plan.Options{Catalog: known, Mode: pick(g, "", "", plan.Update, plan.Complete), Parallelism: pick(g, 0, 3)}
	if c.ordered {
		options.Mode = plan.Complete
	}
	pipeline, compiled, result := c.compile(options)
	now := epoch.Add(time.Hour)
	driver := stream.NewDriver(c, pipeline, now)
	// A driver reads no custom source, such as that of an aggregate's one row.
	chart, err := pipeline.Mermaid()
	c.check(err)
	seeds := valuesStep.FindAllString(chart, -1)
	for _, name := range seeds {
		stream.Push(driver, name, stream.Record[int]{})
	}
	restartAt := g.IntN(len(data.records))
	for i, r := range data.records {
		switch {
		case !slices.Contains(compiled.Reads, r.Topic):
		case r.Value == nil:
			stream.SendRecord(driver, r.Topic, tombstone{}, stream.Record[[]byte]{Key: r.Key, Time: r.Timestamp})
		default:
			stream.SendRecord(driver, r.Topic, stream.Bytes(), stream.Record[[]byte]{Key: r.Key, Value: r.Value, Time: r.Timestamp})
		}
		if i%8 == 0 {
			now = now.Add(time.Second)
			driver.SetClock(now)
		}
		if i == restartAt {
			driver.Restart()
		}
	}
	driver.End()
	c.compare(compiled, result)
}

// tombstone writes no value. Unlike Driver.SendTombstone, that can be given a timestamp.
type tombstone struct{ stream.Codec[[]byte] }

func (tombstone) Append([]byte, []byte) ([]byte, error) { return nil, nil }

func (c *comparison) compare(compiled *plan.Plan, result *plan.Result) {
	var rows [][]any
	for _, row := range result.Rows() {
		cells := make([]any, len(row))
		for i, v := range row {
			switch v.Kind() {
			case value.Null:
			case value.String:
				cells[i] = v.Str()
			case value.Double:
				cells[i] = v.Float()
			default:
				cells[i] = float64(v.Int())
			}
		}
		rows = append(rows, cells)
	}
	got := rowTexts(rows)
	if !c.ordered {
		slices.Sort(got)
		slices.Sort(c.want)
	}
	if !slices.Equal(got, c.want) {
		same := 0
		for same < min(len(got), len(c.want)) && got[same] == c.want[same] {
			same++
		}
		c.t.Errorf("%s\n%sSQLite: %s\n%d rows against its %d. From row %d:\n got %.600s\nwant %.600s", c.query.ours, compiled.Explain(), c.query.sqlite,
			len(got), len(c.want), same, strings.Join(got[same:], "; "), strings.Join(c.want[same:], "; "))
	}
}
