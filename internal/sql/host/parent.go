package host

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/sillage-io/sillage/internal/sql/catalog"
)

// A broker writes one Order to a worker's standard input, which it then keeps open for as long as it lives.
// The worker writes Reports to its standard output. Each is a line of JSON.
const formatVersion = 1

// Order is what a worker is to do.
type Order struct {
	Version int         `json:"version"`
	Job     catalog.Job `json:"job"`
	// Query, if set, is run in place of Job.
	Query       *Query `json:"query,omitempty"`
	Seed        string `json:"seed"`
	Dir         string `json:"dir"`
	MemoryBytes int64  `json:"memoryBytes"`
	// MinSession is the shortest session that the brokers allow a group's member.
	MinSession time.Duration `json:"minSessionNs"`
}

// Report is how a worker is doing. Its counts run from its start.
type Report struct {
	catalog.Progress
	Version int `json:"version"`
	// Working says that the worker has joined the others.
	Working     bool  `json:"working"`
	MemoryBytes int64 `json:"memoryBytes"`
	// Trouble is an error that the worker is trying to get past, and Failure the one that ends it.
	Trouble string `json:"trouble,omitempty"`
	Failure string `json:"failure,omitempty"`
	// Result is a statement of a query as it stands, and Finished says that all have run.
	Result   json.RawMessage `json:"result,omitempty"`
	Finished bool            `json:"finished,omitempty"`
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

func decode(line []byte, into any) error {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(line, &header); err != nil {
		return err
	}
	if header.Version != formatVersion {
		return fmt.Errorf("it has version %d, and this release speaks %d: restart the broker on the binary that is installed", header.Version, formatVersion)
	}
	return json.Unmarshal(line, into)
}

// Parent is a worker's broker, as the worker sees it.
type Parent struct {
	Order Order
	link  *net.UnixConn
}

// Attach makes this process the worker of the broker that started it. From then on it exits when that broker does.
func Attach() (*Parent, error) {
	link, err := adopt(linkDescriptor)
	if err != nil {
		return nil, errors.New("only a broker can start this command")
	}
	p, orders := &Parent{link: link}, bufio.NewReader(os.Stdin)
	line, err := orders.ReadBytes('\n')
	if err == nil {
		err = decode(line, &p.Order)
	}
	if err != nil {
		return nil, fmt.Errorf("the broker's order: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, orders)
		os.Exit(1) // Nothing can be committed without the broker.
	}()
	dieFirst()
	// The collector works harder from here, so that only live data reaches the limit.
	debug.SetMemoryLimit(p.Order.MemoryBytes / 4 * 3)
	return p, nil
}

// Tell sends a report. A worker that sends none for a minute is killed.
func (p *Parent) Tell(report Report) error {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	report.Version, report.MemoryBytes = formatVersion, int64(memory[0].Value.Uint64()-memory[1].Value.Uint64())
	report.Trouble, report.Failure, report.LastBad = clip(report.Trouble), clip(report.Failure), clip(report.LastBad)
	return newEncoder(os.Stdout).Encode(report)
}
