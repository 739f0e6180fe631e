package worker

import (
	"slices"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/manifest"
)

// Holder is the partition of a source that a watermark waits for. It is that of a repartition if the trail leads into
// another worker.
type Holder struct {
	Node      *flow.Node
	Partition int
}

// HeldBy follows a step's watermark back to where it comes from. It returns false if no input is active.
func (r Report) HeldBy(task TaskReport, node *flow.Node) (Holder, bool) {
	var marks []flow.Mark
	feeds := manifest.Feeds(node)
	for _, feed := range feeds {
		marks = append(marks, task.step(feed).Mark)
	}
	i := earliestActive(marks)
	if i < 0 {
		return Holder{}, false
	}
	feed := feeds[i]
	if feed.Source != nil {
		return Holder{feed, task.Partition}, true
	}
	partition, sender := max(earliestActive(task.step(feed).Senders), 0), feed.Receives.Sender
	for _, other := range r.Tasks {
		// A stage can feed itself, but a step cannot, so this ends.
		if other.Partition == partition && slices.Contains(other.Stage.Nodes, sender) {
			return r.HeldBy(other, sender)
		}
	}
	if upstream := manifest.Feeds(sender); len(upstream) == 1 {
		feed = upstream[0]
	}
	return Holder{feed, partition}, true
}

func (t TaskReport) step(node *flow.Node) StepReport {
	return t.Steps[slices.Index(t.Stage.Nodes, node)]
}

func earliestActive(marks []flow.Mark) int {
	earliest := -1
	for i, mark := range marks {
		if !mark.Idle && mark.At != flow.Ended && (earliest < 0 || mark.At < marks[earliest].At) {
			earliest = i
		}
	}
	return earliest
}
