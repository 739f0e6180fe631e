package worker_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/embedded"
	"github.com/sillage-io/sillage/stream"
)

const patience = 60 * time.Second

var (
	sharedBroker string
	jobs         atomic.Int64
	quickGroups  = []embedded.Option{
		embedded.WithSetting("group.initial.rebalance.delay.ms", "0"), embedded.WithSetting("group.min.session.timeout.ms", "500"),
	}
)

// TestMain runs the tests on the broker that SILLAGE_TEST_BROKER names, if it is set.
func TestMain(m *testing.M) {
	// The tests mostly wait, for commits and session timeouts. The command line overrides this.
	if err := flag.Set("test.parallel", "16"); err != nil {
		log.Fatal(err)
	}
	if sharedBroker = os.Getenv("SILLAGE_TEST_BROKER"); sharedBroker != "" {
		jobs.Store(time.Now().UnixMilli())
		m.Run()
		return
	}
	broker, err := embedded.Start(context.Background(), quickGroups...)
	if err != nil {
		log.Fatal(err)
	}
	sharedBroker = broker.Addr()
	m.Run()
	if err := broker.Close(); err != nil {
		log.Fatal(err)
	}
}

// rig is a job with a topic in and a topic out.
type rig struct {
	*testing.T
	brokers      []string
	job, in, out string
	client       *kgo.Client
	admin        *kadm.Client
	partitions   int32
	sent         map[string]int
	dealt        int32
}

func newRig(t *testing.T, partitions int32, brokers ...string) *rig {
	job := fmt.Sprint("job", jobs.Add(1))
	r := &rig{T: t, brokers: brokers, job: job, in: job + "-in", out: job + "-out", partitions: partitions, sent: map[string]int{}}
	if len(brokers) == 0 {
		r.brokers = []string{sharedBroker}
	}
	r.client = r.newClient()
	r.admin = kadm.NewClient(r.client)
	r.create(r.in, partitions)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1), kgo.AlwaysRetryEOF(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

func (r *rig) create(topic string, partitions int32) {
	_, err := r.admin.CreateTopic(r.Context(), partitions, -1, nil, topic)
	r.must(err)
	r.await("the topic is listed", func() bool {
		listed, err := r.admin.ListTopics(r.Context(), topic)
		return err == nil && listed.Has(topic) && listed.Error() == nil
	})
}

// send deals words to the input's partitions, so many times over.
func (r *rig) send(times int, words ...string) {
	r.Helper()
	var records []*kgo.Record
	for _, word := range slices.Repeat(words, times) {
		r.sent[word]++
		r.dealt++
		records = append(records, &kgo.Record{Topic: r.in, Partition: r.dealt % r.partitions, Value: []byte(word)})
	}
	r.produce(records...)
}

func (r *rig) produce(records ...*kgo.Record) {
	r.Helper()
	r.must(r.client.ProduceSync(r.Context(), records...).FirstErr())
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting until %s", what)
		}
	}
}

// read returns a topic's committed values, once there are at least so many and it has been read to its end.
func (r *rig) read(topic string, atLeast int) (values []string) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	client := r.newClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	defer client.Close()
	next := map[int32]int64{}
	poll := func() {
		client.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
			if next[record.Partition] = record.Offset + 1; !record.Attrs.IsControl() {
				values = append(values, string(record.Value))
			}
		})
		if ctx.Err() != nil {
			r.Fatalf("topic %s has %d committed records, want %d and no open transaction: %.300q", topic, len(values), atLeast, strings.Join(values, " "))
		}
	}
	for len(values) < atLeast {
		poll()
	}
	var ends kadm.ListedOffsets
	r.await("the ends are listed", func() bool {
		var err error
		ends, err = r.admin.ListEndOffsets(ctx, topic)
		return err == nil && ends.Error() == nil
	})
	ends.Each(func(end kadm.ListedOffset) {
		for next[end.Partition] < end.Offset {
			poll()
		}
	})
	return values
}

func (r *rig) want(topic string, want ...string) {
	r.Helper()
	got := r.read(topic, len(want))
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		r.Fatalf("topic %s has %d records, want %d:\n%.600s\nwant\n%.600s", topic, len(got), len(want), strings.Join(got, " "), strings.Join(want, " "))
	}
}

// wantCounts checks that each word has been counted 1, 2, 3 up to as often as it was sent.
func (r *rig) wantCounts() {
	r.Helper()
	var want []string
	for word, times := range r.sent {
		for count := range times {
			want = append(want, fmt.Sprintf("%s=%d", word, count+1))
		}
	}
	r.want(r.out, want...)
}

func (r *rig) topics() []string {
	listed, err := r.admin.ListTopics(r.Context())
	r.must(err)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(listed)), func(name string) bool { return !strings.HasPrefix(name, r.job+".") })
}

func same(word string) string { return word }

func count(words stream.Keyed[string, string], name string) stream.Stream[string] {
	return stream.Process(words, name, stream.Processor[string, string, int, string]{
		OnRecord: func(c *stream.Context[string, int, string], _ stream.Record[string]) error {
			seen, _ := c.State()
			c.SetState(seen + 1)
			c.Emit(c.Key() + "=" + strconv.Itoa(seen+1))
			return nil
		},
	})
}

func (r *rig) words(options ...stream.SourceOption) (*stream.Pipeline, stream.Stream[string]) {
	p := stream.New(r.job)
	return p, stream.From(p, r.in, stream.String(), options...)
}

// counter writes each word with the times that it has been seen.
func (r *rig) counter() *stream.Pipeline {
	p, words := r.words()
	count(stream.KeyBy(words, "by-word", same), "count").To(r.out, stream.String())
	return p
}

// shortSession is for tests in which a worker falls silent, or has chores to do.
var shortSession = stream.SessionTimeout(time.Second)

func (r *rig) options(options ...stream.RunOption) []stream.RunOption {
	return append([]stream.RunOption{
		stream.Brokers(r.brokers...), stream.CommitInterval(20 * time.Millisecond), stream.Logger(slog.New(slog.NewTextHandler(r.Output(), nil))),
	}, options...)
}

type running struct {
	*stream.Job
	rig    *rig
	cancel context.CancelFunc
}

func (r *rig) start(p *stream.Pipeline, options ...stream.RunOption) running {
	r.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	job, err := p.Start(ctx, r.options(options...)...)
	r.Cleanup(func() {
		if cancel(); job != nil {
			_ = job.Wait() // a test that cares has asked
		}
	})
	r.must(err)
	return running{job, r, cancel}
}

func (w running) stop() {
	w.rig.Helper()
	w.cancel()
	w.rig.must(w.Wait())
}

func (w running) awaitState(state string) {
	w.rig.Helper()
	w.rig.await("the worker is "+state, func() bool { return w.Status().State == state })
}

func (w running) awaitTasks() {
	w.rig.Helper()
	w.rig.await("the worker has tasks", func() bool { return len(w.Status().Steps) > 0 })
}

func (w running) total(kind string, of func(stream.StepStatus) int64) (sum int64) {
	for _, step := range w.Status().Steps {
		if step.Kind == kind {
			sum += of(step)
		}
	}
	return sum
}

func (r *rig) run(p *stream.Pipeline, options ...stream.RunOption) error {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	return p.Run(ctx, r.options(options...)...)
}

func (r *rig) wantError(err error, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

// tap is a worker's connections, on which a test holds requests back or loses their answers.
type tap struct {
	mu       sync.Mutex
	freezeAt map[kmsg.Key]bool
	thawed   chan struct{} // nil unless frozen
	// unanswered is how many EndTxn requests will reach the broker and lose their answer.
	unanswered atomic.Int64
}

func (t *tap) option() stream.RunOption {
	return stream.ClientOptions(kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &tappedConn{Conn: conn, tap: t, closed: make(chan struct{})}, nil
	}))
}

// freeze holds back every request from the first of a kind on, as if the process had been paused there.
func (t *tap) freeze(at kmsg.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freezeAt = map[kmsg.Key]bool{at: true}
}

func (t *tap) frozen() bool { return t.gate(-1) != nil }

func (t *tap) gate(key kmsg.Key) chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.freezeAt[key] {
		t.freezeAt, t.thawed = nil, make(chan struct{})
	}
	return t.thawed
}

func (t *tap) thaw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.thawed != nil {
		close(t.thawed)
	}
	t.freezeAt, t.thawed = nil, nil
}

type tappedConn struct {
	net.Conn
	tap     *tap
	deaf    atomic.Bool
	closed  chan struct{}
	closing sync.Once
}

func (c *tappedConn) Write(request []byte) (int, error) {
	key := kmsg.Key(binary.BigEndian.Uint16(request[4:]))
	if thawed := c.tap.gate(key); thawed != nil {
		select {
		case <-thawed:
		case <-c.closed:
		}
	}
	if key == kmsg.EndTxn && c.tap.unanswered.Load() > 0 {
		c.tap.unanswered.Add(-1)
		c.deaf.Store(true)
	}
	return c.Conn.Write(request)
}

func (c *tappedConn) Read(response []byte) (int, error) {
	n, err := c.Conn.Read(response)
	if c.deaf.Load() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *tappedConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
