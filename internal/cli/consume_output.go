package cli

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"io"
	"os"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"
)

// recordWriter prints records, one to a line.
type recordWriter struct {
	stdout   io.Writer
	buffer   *bufio.Writer
	json     *json.Encoder // nil for bare values
	terminal bool
}

func newRecordWriter(p *printer) *recordWriter {
	w := &recordWriter{stdout: p.stdout, buffer: bufio.NewWriterSize(p.stdout, 64<<10), terminal: isTerminal(p.stdout)}
	if p.json {
		w.json = newJSONEncoder(w.buffer)
	}
	return w
}

func (w *recordWriter) write(record *kgo.Record, decoded decodedRecord) error {
	if w.json != nil {
		return w.json.Encode(decoded.in(newJSONRecord(record)))
	}
	value := record.Value
	if decoded.value.json != nil {
		value = decoded.value.json
	}
	if w.terminal {
		value = []byte(printableLines(string(value)))
	}
	_, _ = w.buffer.Write(value) // an error stays, and is returned next
	return w.buffer.WriteByte('\n')
}

func (w *recordWriter) flush() error { return w.buffer.Flush() }

// readerGone reports whether the output is a pipe with nobody at the other
// end, so that `consume | head` ends without waiting for another record.
func (w *recordWriter) readerGone() bool {
	file, ok := w.stdout.(*os.File)
	if !ok {
		return false
	}
	descriptors := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(descriptors, 0)
	return err == nil && descriptors[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

type jsonRecord struct {
	Topic     string     `json:"topic"`
	Partition int32      `json:"partition"`
	Offset    int64      `json:"offset"`
	Time      *string    `json:"time"`
	jsonKey              // these two are embedded to set the order of the fields
	Headers   []jsonPair `json:"headers"`
	jsonValue
}

type jsonKey struct {
	Key         any    `json:"key"` // a *string, or the JSON that a schema gave
	KeyEncoding string `json:"key_encoding,omitempty"`
	KeySchemaID *int   `json:"key_schema_id,omitempty"`
}

type jsonValue struct {
	Value         any    `json:"value"`
	ValueEncoding string `json:"value_encoding,omitempty"`
	ValueSchemaID *int   `json:"value_schema_id,omitempty"`
}

type jsonPair struct {
	jsonKey
	jsonValue
}

func newJSONRecord(record *kgo.Record) jsonRecord {
	pair := newJSONPair(record.Key, record.Value)
	out := jsonRecord{
		Topic: record.Topic, Partition: record.Partition, Offset: record.Offset,
		jsonKey: pair.jsonKey, Headers: []jsonPair{}, jsonValue: pair.jsonValue,
	}
	if record.Timestamp.UnixMilli() >= 0 {
		out.Time = new(formatTime(record.Timestamp))
	}
	for _, header := range record.Headers {
		out.Headers = append(out.Headers, newJSONPair([]byte(header.Key), header.Value))
	}
	return out
}

func newJSONPair(key, value []byte) (pair jsonPair) {
	pair.Key, pair.KeyEncoding = jsonBytes(key)
	pair.Value, pair.ValueEncoding = jsonBytes(value)
	return pair
}

// jsonBytes keeps every byte: what a JSON string cannot hold goes as base64.
func jsonBytes(data []byte) (text *string, encoding string) {
	switch {
	case data == nil:
		return nil, ""
	case utf8.Valid(data):
		return new(string(data)), ""
	}
	return new(base64.StdEncoding.EncodeToString(data)), "base64"
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
