package stream

import (
	"fmt"
	"time"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/window"
)

// Pane is a result for one window of one key. Its record has the encoded key, no headers, and the window's last
// millisecond as its time. For [Global], Start and End are zero, and the time is that of the latest record.
type Pane[K, R any] struct {
	Key    K         `json:"key"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Value  R         `json:"value"`
	Timing Timing    `json:"timing"`
}

// Timing says whether a pane fired before the watermark reached its window's end, as it did, or afterwards.
type Timing string

// The timings of a [Pane].
const (
	Early  Timing = "early"
	OnTime Timing = "on-time"
	Late   Timing = "late"
)

var timings = [...]Timing{window.Early: Early, window.OnTime: OnTime, window.Late: Late}

// Aggregate groups each key's records into windows, and emits panes with their results.
//
// A retraction takes its value out of the windows of its time. A window that is left with nothing retracts its last
// pane, even if it is not Retracting, and emits no other.
func Aggregate[K, T, R any](keyed Keyed[K, T], name string, w Window, aggregator Aggregator[T, R]) Stream[Pane[K, R]] {
	p := keyed.stream.pipeline
	site := &aggregation[T]{
		pipeline: p, name: name, values: keyed.values,
		retracted: keyed.stream.port.Node.Retracts, merged: w.kind == sessionWindow,
		layout: map[string]string{"keys": keyed.keys.Name(), "panes": string(w.mode)},
	}
	config := configureWindow[T, R](site, w)
	var build func(*flow.Step, window.Config[T, R])
	if aggregator.bind == nil {
		site.refuse("its Aggregator must come from Count, Sum, Custom or the like")
	} else {
		build = aggregator.bind(site)
	}
	node := &flow.Node{Kind: "window", Name: name, Stateful: true, Layout: site.layout, Absorbs: true, Retracts: config.Withdraws}
	if w.lateTopic != nil {
		p.checkTopic(*w.lateTopic)
		node.Writes = []string{*w.lateTopic}
	}
	node.Build = func(step *flow.Step) {
		config := config
		config.Emit = paneEmitter[K, R](step, keyed.keys, config.Global())
		if w.lateTopic != nil {
			config.TooLate = lateWriter(step, *w.lateTopic, keyed.values)
		}
		build(step, config)
	}
	return derive[Pane[K, R]](keyed.stream, node)
}

// aggregation is a call of Aggregate, as its parts see it.
type aggregation[T any] struct {
	pipeline  *Pipeline
	name      string
	values    Codec[T]
	retracted bool // the input can hold retractions
	merged    bool // windows can merge
	layout    map[string]string
}

func (a *aggregation[T]) refuse(format string, args ...any) {
	a.pipeline.graph.Refuse("window %q: %s", a.name, fmt.Sprintf(format, args...))
}

// test checks a function that a Window or a Trigger was given before the type of the values was known.
func (a *aggregation[T]) test(role string, given any) func(T) bool {
	test, fits := given.(func(T) bool)
	if !fits {
		a.refuse("it has values of type %T, but %s is given a %T", *new(T), role, given)
	} else if test == nil {
		a.refuse("%s is given no function", role)
	}
	return test
}

func configureWindow[T, R any](site *aggregation[T], w Window) window.Config[T, R] {
	config := window.Config[T, R]{
		Shape: w.shape(site.retracted, site.refuse), LatenessMillis: w.lateness.Milliseconds(), Mode: w.mode,
		Withdraws: w.mode == window.Retracting || site.retracted && w.firesAgain(),
	}
	site.layout["window"] = w.describe(config.Shape)
	if w.closes != nil {
		config.Closes, config.AppendValue, config.DecodeValue = site.test("SessionsUntil", w.closes), site.values.Append, site.values.Decode
		site.layout["values"] = site.values.Name()
	}
	if w.mode == window.Retracting || site.retracted {
		results := codecFor[R](site.pipeline, site.name, "results")
		config.AppendResult, config.DecodeResult = results.Append, results.Decode
		site.layout["results"] = results.Name()
	}
	triggers := triggerCompiler{refuse: site.refuse}
	if w.only != nil {
		config.Early = triggers.compile(w.only)
		config.Late = config.Early
	} else {
		config.Early, config.Late, config.AtWatermark = triggers.compile(w.early), triggers.compile(w.late), true
		if config.Late == nil {
			config.Late = window.AfterCount(1)
		}
	}
	for _, punctuates := range triggers.punctuations {
		config.Punctuations = append(config.Punctuations, site.test("When", punctuates))
	}
	return config
}

func paneEmitter[K, R any](step *flow.Step, keys Codec[K], global bool) flow.Emit[window.Pane[R]] {
	emit := flow.Output[Pane[K, R]](step, 0)
	return func(meta *flow.Meta, fired window.Pane[R]) {
		key, err := keys.Decode(meta.Key)
		if err != nil {
			step.Reject(meta, fmt.Errorf("decoding the key %q: %w", meta.Key, err))
			return
		}
		pane := Pane[K, R]{Key: key, Value: fired.Value, Timing: timings[fired.Timing]}
		if !global {
			pane.Start, pane.End = timeOf(fired.Start), timeOf(fired.End)
		}
		emit(meta, pane)
	}
}

func lateWriter[T any](step *flow.Step, topic string, values Codec[T]) flow.Emit[T] {
	write := topicWriter(step, topic, values)
	return func(meta *flow.Meta, value T) {
		marked := *meta
		if meta.Retraction {
			marked.Headers = withRetraction(meta.Headers)
		}
		write(&marked, value)
	}
}
