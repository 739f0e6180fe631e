// Package manifest records what a job has stored and where, and decides whether a pipeline may take that over.
// It is not offered to other programs.
package manifest

import (
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Manifest is one revision of a job. It is never changed once it is stored. The zero value is a job that has not run.
type Manifest struct {
	Revision int64 `json:"revision"`
	// Deployed is the revision that last changed the steps.
	Deployed int64 `json:"deployed"`
	// Made says that the topics exist as listed and the retired ones are gone. Tasks run only then.
	Made    bool `json:"made"`
	Bounded bool `json:"bounded,omitzero"`
	// StartMillis is the time from which a source's partition is first read. Zero is its start.
	StartMillis int64 `json:"startMillis,omitzero"`

	Steps   map[string]Step   `json:"steps"` // by StateName
	Sources map[string]Source `json:"sources"`
	Topics  map[string]Topic  `json:"topics"`
	Retired []string          `json:"retired,omitempty"`
}

// Step is a node that can have state.
type Step struct {
	Kind   string            `json:"kind"`
	Layout map[string]string `json:"layout,omitempty"`
	// Changelog is the topic of its stage's state, with a partition for each task.
	Changelog string `json:"changelog"`
	// Since is the revision that added it. What is stored under its name from before that is another step's.
	Since int64 `json:"since"`
	// Feeds are the StateNames of the sources and repartitions that reach a stateful step within its stage.
	Feeds []string `json:"feeds,omitempty"`
	// A repartition has a Topic, and is written by the stage whose changelog is Sender.
	Topic  string `json:"topic,omitempty"`
	Sender string `json:"sender,omitempty"`
}

// Source is a topic that the job reads.
type Source struct {
	ID         uuid.UUID `json:"id"`
	Partitions int       `json:"partitions"`
	// Ends are where a bounded job stops.
	Ends []int64 `json:"ends,omitempty"`
}

// Topic is one of the job's own. Its name is never used again, even after a reset.
type Topic struct {
	ID         uuid.UUID `json:"id"` // zero until it is made
	Partitions int       `json:"partitions"`
	Changelog  bool      `json:"changelog,omitzero"`
}

// Changelog returns the topic of a stage's state.
func (m Manifest) Changelog(stage *flow.Stage) string {
	return m.Steps[stage.Sources[0].StateName()].Changelog
}

// Shape sizes a plan by the manifest's sources, with the repartitions that earlier has. It also returns the partitions
// of each source.
func (m Manifest) Shape(plan *flow.Plan, earlier Manifest) (flow.Shape, map[string]int, error) {
	sources, repartitions := map[string]int{}, map[string]int{}
	for name, source := range m.Sources {
		sources[name] = source.Partitions
	}
	for _, stage := range plan.Stages {
		for _, node := range stage.Sources {
			if node.Receives != nil {
				repartitions[node.Name] = earlier.Topics[earlier.Steps[node.StateName()].Topic].Partitions
			}
		}
	}
	shape, err := plan.Shape(sources, repartitions)
	return shape, sources, err
}

// Reset returns the revision after m, which keeps nothing of it.
func (m Manifest) Reset(startMillis int64) Manifest {
	return Manifest{Revision: m.Revision + 1, Deployed: m.Revision + 1, StartMillis: startMillis, Retired: m.AllTopics()}
}

// AllTopics returns the job's topics that may exist, apart from the manifest's own.
func (m Manifest) AllTopics() []string {
	return append(slices.Sorted(maps.Keys(m.Topics)), m.Retired...)
}
