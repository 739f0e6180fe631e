package worker

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// pump reads a custom source on a goroutine of its own.
type pump struct {
	events chan pumped
	cancel context.CancelFunc
	done   chan struct{}
}

// pumped is a value, or else the source's end, with the error that ended it if one did.
type pumped struct {
	value    any
	position []byte
	last     bool
	err      error
}

func startPump(ctx context.Context, input *flow.Input, wake alarm) *pump {
	ctx, cancel := context.WithCancel(ctx)
	p := &pump{events: make(chan pumped, sliceRecords), cancel: cancel, done: make(chan struct{})}
	input.Loaded()
	if input.Ended() {
		close(p.done)
		return p
	}
	send := func(event pumped) error {
		// A source that returns nil because it was cancelled has not ended.
		if ctx.Err() != nil {
			return ctx.Err()
		}
		select {
		case p.events <- event:
			wake.ring()
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	node, position := input.Step.Node, input.Position()
	go func() {
		defer close(p.done)
		var err error
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
			if err != nil {
				err = fmt.Errorf("%v: %w", node, err)
			}
			_ = send(pumped{last: true, err: err}) // nobody listens once ctx has ended
		}()
		err = node.Source.Read(ctx, position, func(value any, position []byte) error { return send(pumped{value: value, position: position}) })
	}()
	return p
}

func (p *pump) ready() bool { return len(p.events) > 0 }

func (p *pump) feed(input *flow.Input) error {
	for range len(p.events) {
		event := <-p.events
		if event.last && event.err == nil {
			input.End()
		} else if !event.last {
			event.err = input.FeedValue(event.value, event.position)
		}
		if event.err != nil {
			return event.err
		}
	}
	input.SetQuiet(!p.ready())
	return nil
}

// stop waits for the source, so that one worker never reads it twice at once.
func (p *pump) stop() {
	p.cancel()
	<-p.done
}
