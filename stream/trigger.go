package stream

import (
	"slices"
	"time"

	"github.com/sillage-io/sillage/stream/internal/window"
)

// Trigger says when a window fires. It looks at the records since the window's last pane, so it starts over with each.
type Trigger struct {
	compile func(*triggerCompiler) window.Trigger
}

type triggerCompiler struct {
	refuse       func(string, ...any)
	punctuations []any // each a func(T) bool
}

func (c *triggerCompiler) compile(trigger *Trigger) window.Trigger {
	if trigger == nil {
		return nil
	}
	if trigger.compile == nil {
		c.refuse("a Trigger must come from After, AfterCount, When, AnyOf or AllOf")
		return nil
	}
	return trigger.compile(c)
}

// After fires by the worker's clock, a delay after the first record. With 0 it fires once for all the records that were read together.
func After(delay time.Duration) Trigger {
	return Trigger{func(c *triggerCompiler) window.Trigger {
		if delay < 0 {
			c.refuse("the delay of After(%v) must not be negative", delay)
		}
		return window.After(delay.Milliseconds())
	}}
}

// AfterCount fires at the nth record. Retractions count too.
func AfterCount(n int) Trigger {
	return Trigger{func(c *triggerCompiler) window.Trigger {
		if n < 1 {
			c.refuse("the count of AfterCount(%d) must be at least 1", n)
		}
		return window.AfterCount(int64(n))
	}}
}

// When fires at a value that punctuates accepts, which is part of the pane. A window can have up to 64 of these.
func When[T any](punctuates func(T) bool) Trigger {
	return Trigger{func(c *triggerCompiler) window.Trigger {
		if len(c.punctuations) == window.MaxPunctuations {
			c.refuse("its triggers have more than %d of When", window.MaxPunctuations)
		}
		c.punctuations = append(c.punctuations, punctuates)
		return window.Punctuation(len(c.punctuations) - 1)
	}}
}

// AnyOf fires as soon as one of the triggers would.
func AnyOf(triggers ...Trigger) Trigger { return combineTriggers("AnyOf", window.AnyOf, triggers) }

// AllOf fires once each of the triggers would have.
func AllOf(triggers ...Trigger) Trigger { return combineTriggers("AllOf", window.AllOf, triggers) }

func combineTriggers(name string, combine func([]window.Trigger) window.Trigger, triggers []Trigger) Trigger {
	triggers = slices.Clone(triggers)
	return Trigger{func(c *triggerCompiler) window.Trigger {
		if len(triggers) == 0 {
			c.refuse("%s needs a trigger", name)
		}
		var parts []window.Trigger
		for _, trigger := range triggers {
			parts = append(parts, c.compile(&trigger))
		}
		return combine(parts)
	}}
}
