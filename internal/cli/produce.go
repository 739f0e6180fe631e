package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/cli/input"
)

type production struct {
	file      string
	options   input.Options
	key       []byte
	headers   pairs
	partition *number
	schemas   produceSchemas
}

func newProduceCommand() *cobra.Command {
	p := production{options: input.Options{TimeFormat: input.AutoTime}}
	var key, delimiter string
	skipLines := number{most: math.MaxInt32}
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Write records from standard input or a file",
		Long: `Write a record for each line or CSV row of standard input or a file. Each partition
keeps the order of the input. A file is checked to its end before any of it is sent.

A CSV row becomes a JSON object keyed by the header. An empty cell is null, and
any other is a string, exactly as written, unless --number-fields names its column.

With --schema, each JSON value or CSV row is encoded with a schema from the registry,
as Confluent's serializers would. The schema then gives each column its type.`,
		Example: `  echo hello | broker produce greetings
  broker produce events --file events.jsonl --key-field user.id -H source=import
  broker produce rides --file rides.csv --time-field pickup --number-fields fare,tip
  broker produce orders --file orders.csv --schema latest`,
		Args: exactArgs("TOPIC"),
	}
	client := addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("key") {
			p.key = []byte(key)
		}
		p.options.SkipLines = int(skipLines.value)
		if err := p.checkUsage(cmd, delimiter); err != nil {
			return err
		}
		return p.run(cmd, client, args[0])
	}
	flags := cmd.Flags()
	flags.StringVarP(&p.file, "file", "f", "", "read `FILE` in place of standard input")
	flags.Var(oneOf(&p.options.Format, input.Lines, input.JSONL, input.CSV), "input", "input format (default: by the file's extension, else lines)")
	flags.StringVar(&p.options.KeyField, "key-field", "", "the `FIELD` or column that holds each record's key")
	flags.StringVar(&p.options.TimeField, "time-field", "", "the `FIELD` or column that holds each record's time (default: now)")
	flags.Var(oneOf(&p.options.TimeFormat, input.AutoTime, input.DayFirst, input.MonthFirst, input.Unix, input.UnixMilli, input.UnixMicro, input.UnixNano),
		"time-format", "how to read times that are ambiguous, as a `FORMAT`: dmy, mdy, unix, unix-ms, unix-us or unix-ns")
	flags.StringVarP(&key, "key", "k", "", "the `KEY` of every record")
	flags.VarP(&p.headers, "header", "H", "a header for every record; repeatable")
	p.partition = addPartitionFlag(cmd, "write every record to this partition")
	flags.Var(&skipLines, "skip-lines", "pass over this many lines at the start, such as a title")
	flags.StringVar(&delimiter, "delimiter", "", "the `CHARACTER` between CSV cells, or tab (default: the one in the header)")
	flags.StringSliceVar(&p.options.Columns, "columns", nil, "column names for a CSV that has no header, as `NAME,...`")
	flags.StringSliceVar(&p.options.NumberFields, "number-fields", nil, "CSV columns to write as JSON numbers, as `NAME,...`")
	p.schemas.addFlags(cmd)
	client.completeNames(cmd, topicNames)
	return cmd
}

var formatsByExtension = map[string]input.Format{".csv": input.CSV, ".tsv": input.CSV, ".jsonl": input.JSONL, ".ndjson": input.JSONL}

func (p *production) checkUsage(cmd *cobra.Command, delimiter string) error {
	given := cmd.Flags().Changed
	if !given("input") {
		var known bool
		if p.options.Format, known = formatsByExtension[strings.ToLower(filepath.Ext(p.file))]; !known && given("schema") {
			p.options.Format = input.JSONL
		} else if !known {
			p.options.Format = input.Lines
		}
	}
	if err := p.schemas.checkUsage(cmd, p.options.Format); err != nil {
		return err
	}
	for _, flag := range []string{"file", "key-field", "time-field", "columns", "number-fields"} {
		if value := cmd.Flag(flag).Value.String(); given(flag) && (value == "" || value == "[]") {
			return usageErrorf("--%s is empty", flag)
		}
	}
	for _, flag := range []string{"key-field", "time-field"} {
		if given(flag) && p.options.Format == input.Lines {
			return usageErrorf("--%s needs --input jsonl or --input csv", flag)
		}
	}
	for _, flag := range []string{"delimiter", "columns", "number-fields"} {
		if given(flag) && p.options.Format != input.CSV {
			return usageErrorf("--%s needs --input csv", flag)
		}
	}
	switch {
	case given("key") && given("key-field"):
		return usageErrorf("pass --key or --key-field, not both")
	case given("time-format") && !given("time-field") && (!given("schema") || p.options.Format != input.CSV):
		return usageErrorf("--time-format needs --time-field")
	case !utf8.ValidString(strings.Join(p.options.Columns, ",")):
		return usageErrorf("--columns is not UTF-8")
	case delimiter == "tab" || delimiter == `\t`:
		p.options.Delimiter = '\t'
	case len(delimiter) == 1 && delimiter[0] < utf8.RuneSelf && !strings.ContainsAny(delimiter, "\"\r\n"):
		p.options.Delimiter = delimiter[0]
	case given("delimiter"):
		return usageErrorf("--delimiter must be tab, or one ASCII character other than a quote")
	}
	return nil
}

func (p *production) run(cmd *cobra.Command, flags *clientFlags, topic string) error {
	source := cmd.InOrStdin()
	if p.file != "" && p.file != "-" {
		file, err := os.Open(p.file)
		if err != nil {
			return fmt.Errorf("--file: %w", err)
		}
		defer func() { _ = file.Close() }()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return fmt.Errorf("--file %s is a folder", p.file)
		}
		source = file
	}
	return flags.run(cmd, func(ctx context.Context, c *client) error {
		sent, err := p.produce(ctx, c, topic, source)
		return sent.report(c, topic, err)
	})
}

func (p *production) produce(ctx context.Context, c *client, topic string, source io.Reader) (delivery, error) {
	target, err := c.produceTarget(ctx, topic, p.partition)
	if err != nil {
		return delivery{}, err
	}
	if err := p.schemas.fetch(ctx, c, topic, &p.options); err != nil {
		return delivery{}, err
	}
	total := int64(unknownTotal)
	if file, ok := regularFile(source); ok {
		// A fault found now costs nothing; found halfway, it leaves an import
		// that can be neither repeated nor undone.
		if total, err = p.check(ctx, c, file, target); err != nil {
			return delivery{}, err
		}
		source = io.NewSectionReader(file, 0, file.Size())
	}
	typed := isTerminal(source)
	if typed {
		c.remark("Reading records from the keyboard; end with Ctrl-D.")
	}
	bar := newProgress(c.stderr, !typed, "Sending", total)
	defer bar.clear()
	sent, err := c.send(ctx, target, p.records(source, target), bar)
	if typed && errors.Is(err, errInterrupted) {
		err = nil
	}
	return sent, err
}

// regularFile returns what is left of source as it is now, if it can be read twice.
func regularFile(source io.Reader) (*io.SectionReader, bool) {
	file, ok := source.(*os.File)
	if !ok {
		return nil, false
	}
	info, err := file.Stat()
	// Files under /proc claim to be empty.
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, false
	}
	start, err := file.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(file, start, info.Size()-start), err == nil
}

// check counts a file's records, or finds its first fault.
func (p *production) check(ctx context.Context, c *client, file *io.SectionReader, target *produceTarget) (int64, error) {
	const recordsPerUpdate = 4096
	bar := newProgress(c.stderr, true, "Checking", unknownTotal)
	defer bar.clear()
	records := p.records(file, target)
	for count := int64(0); ; count++ {
		if _, err := records.next(); errors.Is(err, io.EOF) {
			return count, nil
		} else if err != nil {
			return 0, err
		}
		if count%recordsPerUpdate == recordsPerUpdate-1 {
			bar.add(recordsPerUpdate)
			if ctx.Err() != nil {
				return 0, errInterrupted
			}
		}
	}
}

// recordSource yields the input as records that the topic will take.
type recordSource struct {
	reader   *input.Reader
	template kgo.Record
	target   *produceTarget
	schemas  *produceSchemas
}

type lineRecord struct {
	line int
	*kgo.Record
}

func (p *production) records(source io.Reader, target *produceTarget) *recordSource {
	template := kgo.Record{Topic: target.topic, Key: p.key, Partition: int32(p.partition.value)}
	for _, header := range p.headers {
		template.Headers = append(template.Headers, kgo.RecordHeader{Key: header.key, Value: []byte(header.value)})
	}
	return &recordSource{input.NewReader(source, p.options), template, target, &p.schemas}
}

func (s *recordSource) next() (lineRecord, error) {
	read, err := s.reader.Next()
	if err != nil {
		return lineRecord{}, err
	}
	record := s.template
	record.Value, record.Timestamp = read.Value, read.Time
	if read.Key != nil {
		record.Key = read.Key
	}
	if err = s.schemas.encode(&record); err == nil {
		err = s.target.check(&record)
	}
	if err != nil {
		return lineRecord{}, &input.Error{Line: read.Line, Err: err}
	}
	return lineRecord{read.Line, &record}, nil
}
