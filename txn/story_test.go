package txn

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

const (
	testID    = "billing"
	timeoutMs = 60_000
)

var testConfig = Config{MaxTimeout: 15 * time.Minute, TimeoutCheckInterval: 10 * time.Second, IDExpiration: 24 * time.Hour, ExpiryCheckInterval: time.Hour}

// story drives a coordinator as a broker does, and keeps a transcript of its answers, records and markers.
type story struct {
	t       testing.TB
	c       *Coordinator
	now     time.Time
	nextID  int64
	log     []protocol.Record
	marking []Ending
	lines   []string
}

func newStory(t testing.TB) *story {
	s := &story{t: t, now: time.UnixMilli(1_700_000_000_000), nextID: 7}
	s.takeOver()
	return s
}

func load(t testing.TB, log []protocol.Record) *Coordinator {
	t.Helper()
	c := New(testConfig, slog.New(slog.DiscardHandler))
	for _, record := range log {
		if err := c.Replay(record); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

func (s *story) takeOver() {
	s.c, s.marking = load(s.t, s.log), nil
	s.c.Start(s.now)
	s.collect()
}

func (p Producer) text() string { return fmt.Sprintf("%d/%d", p.ID, p.Epoch) }

func (s *story) collect() {
	records, err := s.c.TakeRecords()
	if err != nil {
		s.t.Fatal(err)
	}
	for _, record := range records {
		line := "  record: none"
		if t, err := decode("", record.Value); err == nil {
			line = fmt.Sprintf("  record: %v %s %v", t.state, t.producer.text(), t.partitions)
		}
		s.lines = append(s.lines, line)
	}
	for _, e := range s.c.TakeEndings() {
		s.marking = append(s.marking, e)
		s.lines = append(s.lines, fmt.Sprintf("  markers: commit=%v %s %v", e.Commit, e.Producer.text(), e.Partitions))
	}
	s.log = append(s.log, records...)
}

func (s *story) request(what string, op func() (Producer, error)) (Producer, error) {
	answer, err := op()
	if errors.Is(err, ErrNeedsProducerID) {
		s.c.Supply(s.nextID)
		s.nextID++
		answer, err = op()
	}
	outcome := answer.text()
	if err != nil {
		outcome = kerr.TypedErrorForCode(protocol.ErrorCode(err)).Message
	}
	s.lines = append(s.lines, what+": "+outcome)
	s.collect()
	return answer, err
}

func (s *story) init(current Producer) Producer {
	p, _ := s.request("init "+current.text(), func() (Producer, error) { return s.c.Init(s.now, testID, timeoutMs, current) })
	return p
}

func (s *story) add(p Producer, indexes ...int32) {
	var partitions []Partition
	for _, index := range indexes {
		partitions = append(partitions, Partition{"t", index})
	}
	_, _ = s.request(fmt.Sprint("add ", indexes), func() (Producer, error) { return p, s.c.Add(s.now, testID, p, partitions, Classic) })
}

func (s *story) end(p Producer, commit bool, version Protocol) Producer {
	what := map[bool]string{true: "commit ", false: "abort "}[commit] + p.text()
	next, _ := s.request(what, func() (Producer, error) { return s.c.End(s.now, testID, p, commit, version) })
	return next
}

func (s *story) writeMarkers() {
	for _, e := range s.marking {
		s.c.MarkersWritten(s.now, e.ID)
	}
	s.marking = nil
}

// wait ticks at each deadline, and no other time.
func (s *story) wait(d time.Duration) {
	end := s.now.Add(d)
	for deadline := s.c.Deadline(); !deadline.After(end); deadline = s.c.Deadline() {
		if deadline.After(s.now) {
			s.now = deadline
		}
		s.c.Tick(s.now)
		s.collect()
	}
	s.now = end
}

// startAtEpoch skips the transactions that would get there.
func (s *story) startAtEpoch(id string, epoch int16) Producer {
	t := transaction{producer: Producer{s.nextID, epoch}, lastEpoch: noEpoch, previousID: noID, nextID: noID, timeoutMs: timeoutMs, updatedMs: s.now.UnixMilli()}
	s.nextID++
	s.log = append(s.log, protocol.Record{Key: recordKey(id), Value: t.encode()})
	s.takeOver()
	return t.producer
}

// want checks the transcript since the last call.
func (s *story) want(lines ...string) {
	s.t.Helper()
	if got, want := strings.Join(s.lines, "\n"), strings.Join(lines, "\n"); got != want {
		s.t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
	s.lines = nil
}
