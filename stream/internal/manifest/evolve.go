package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// ErrIncompatible marks a pipeline that cannot take over what its job has stored.
var ErrIncompatible = errors.New("the pipeline does not fit the job's stored state")

// Refuse returns an ErrIncompatible that lists the differences.
func Refuse(job string, differences ...string) error {
	return fmt.Errorf("job %s: %w:\n  - %s\nundo the change, run it under another name, or reset the job",
		job, ErrIncompatible, strings.Join(differences, "\n  - "))
}

// Proposal is what a worker is about to run.
type Proposal struct {
	Job         string
	Plan        *flow.Plan
	Sources     map[string]Source // as they are now
	Bounded     bool
	StartMillis int64
}

type evolution struct {
	Proposal
	old, next Manifest
	shape     flow.Shape
	heirs     map[string]*flow.Node // a step of the stage that inherits each changelog
	problems  []string
}

// Evolve returns the manifest that runs a proposal: old itself if that does, and otherwise its next revision. That is
// also Deployed if workers of old must have stopped first.
func Evolve(old Manifest, proposal Proposal) (Manifest, error) {
	e := &evolution{Proposal: proposal, old: old, heirs: map[string]*flow.Node{}, next: Manifest{
		Revision: old.Revision + 1, Deployed: old.Deployed, Bounded: proposal.Bounded, StartMillis: old.StartMillis,
		Steps: map[string]Step{}, Sources: map[string]Source{}, Topics: map[string]Topic{}, Retired: slices.Clone(old.Retired),
	}}
	hasRun := len(old.Steps) > 0
	if !hasRun {
		e.next.StartMillis = cmp.Or(old.StartMillis, proposal.StartMillis)
	} else if old.Bounded != proposal.Bounded {
		e.refuse("the option Bounded was %t, and is %t", old.Bounded, proposal.Bounded)
	}
	e.addSources()
	var err error
	if e.shape, _, err = e.next.Shape(e.Plan, old); err != nil {
		if hasRun {
			return Manifest{}, Refuse(e.Job, err.Error())
		}
		return Manifest{}, err
	}
	changelogs := map[*flow.Node]string{}
	for i, stage := range e.Plan.Stages {
		changelog := e.addChangelog(i, stage)
		for _, node := range stage.Nodes {
			changelogs[node] = changelog
		}
	}
	for _, stage := range e.Plan.Stages {
		for _, node := range stage.Nodes {
			if node.StateName() != "" {
				e.addStep(node, changelogs)
			}
		}
	}
	redeployed := !maps.EqualFunc(old.Steps, e.next.Steps, func(a, b Step) bool {
		return slices.Equal(a.Feeds, b.Feeds) && a.Sender == b.Sender
	})
	if redeployed && hasRun && old.Bounded {
		e.refuse("its steps have changed, which those of a bounded job cannot")
	}
	if len(e.problems) > 0 {
		return Manifest{}, Refuse(e.Job, e.problems...)
	}
	return e.conclude(redeployed), nil
}

func (e *evolution) conclude(redeployed bool) Manifest {
	sameSources := maps.EqualFunc(e.old.Sources, e.next.Sources, func(a, b Source) bool { return a.Partitions == b.Partitions })
	if !redeployed && sameSources && maps.Equal(e.old.Topics, e.next.Topics) {
		return e.old
	}
	if redeployed {
		e.next.Deployed = e.next.Revision
	}
	for _, name := range slices.Sorted(maps.Keys(e.old.Topics)) {
		if _, kept := e.next.Topics[name]; !kept {
			e.next.Retired = append(e.next.Retired, name)
		}
	}
	return e.next
}

func (e *evolution) refuse(format string, args ...any) {
	e.problems = append(e.problems, fmt.Sprintf(format, args...))
}

func (e *evolution) addSources() {
	for _, name := range slices.Sorted(maps.Keys(e.Sources)) {
		source := e.Sources[name]
		if before, known := e.old.Sources[name]; known {
			if before.ID != source.ID {
				e.refuse("topic %s was deleted and created again, so the job's offsets in it mean nothing", name)
			}
			// Partitions are never removed: a broker that reports fewer is behind.
			if e.old.Bounded || source.Partitions < before.Partitions {
				source = before
			}
		}
		e.next.Sources[name] = source
	}
}

// addChangelog finds the changelog that a stage's steps had, or names a new one.
func (e *evolution) addChangelog(index int, stage *flow.Stage) string {
	var name string
	var heir *flow.Node
	keyed := false
	for _, node := range stage.Nodes {
		before, known := e.old.Steps[node.StateName()]
		if !known {
			continue
		}
		keyed = keyed || node.Stateful
		if heir == nil {
			name, heir = before.Changelog, node
		} else if before.Changelog != name {
			e.refuse("%v and %v kept their state in different stages, and are now in one", heir, node)
		}
	}
	tasks := e.shape.Tasks[stage]
	if heir == nil {
		name = fmt.Sprintf("%s.changelog.%d-%d", e.Job, e.next.Revision, index)
	} else if other := e.heirs[name]; other != nil {
		e.refuse("%v and %v kept their state in one stage, and now have a repartition between them or no longer meet", other, heir)
	} else if had := e.old.Topics[name].Partitions; tasks < had || tasks > had && keyed {
		e.refuse("the stage of %v has its state in %d tasks, and would have %d", heir, had, tasks)
	}
	e.heirs[name] = heir
	e.next.Topics[name] = Topic{ID: e.old.Topics[name].ID, Partitions: tasks, Changelog: true}
	return name
}

func (e *evolution) addStep(node *flow.Node, changelogs map[*flow.Node]string) {
	before, known := e.old.Steps[node.StateName()]
	step := Step{Kind: node.Kind, Layout: node.Layout, Changelog: changelogs[node], Since: cmp.Or(before.Since, e.next.Revision)}
	if node.Stateful {
		for _, feed := range Feeds(node) {
			step.Feeds = append(step.Feeds, feed.StateName())
		}
		slices.Sort(step.Feeds)
	}
	if shuffle := node.Receives; shuffle != nil {
		step.Sender = changelogs[shuffle.Sender]
		step.Topic = cmp.Or(before.Topic, fmt.Sprintf("%s.repartition.%s.%d", e.Job, node.Name, e.next.Revision))
		e.next.Topics[step.Topic] = Topic{ID: e.old.Topics[step.Topic].ID, Partitions: e.shape.Partitions[shuffle]}
	}
	e.next.Steps[node.StateName()] = step
	if known {
		e.compare(node, before, step)
	}
}

func (e *evolution) compare(node *flow.Node, before, step Step) {
	if before.Kind != step.Kind {
		e.refuse("%v was a %s", node, before.Kind)
		return
	}
	entries := slices.AppendSeq(slices.Collect(maps.Keys(before.Layout)), maps.Keys(step.Layout))
	slices.Sort(entries)
	for _, entry := range slices.Compact(entries) {
		if before.Layout[entry] != step.Layout[entry] {
			e.refuse("%v: %s was %q, and is %q", node, entry, before.Layout[entry], step.Layout[entry])
		}
	}
	// A receiver would wait for ever for the watermark of a sender that is gone.
	if had, has := e.old.Topics[before.Sender].Partitions, e.next.Topics[step.Sender].Partitions; has < had {
		e.refuse("%v was written by %d tasks, and would be by %d", node, had, has)
	}
	if !node.Stateful {
		return
	}
	if !slices.ContainsFunc(step.Feeds, func(feed string) bool { return slices.Contains(before.Feeds, feed) }) {
		e.refuse("%v had its keys from %s, and would have them from %s", node, strings.Join(before.Feeds, ", "), strings.Join(step.Feeds, ", "))
	}
	for _, feed := range Feeds(node) {
		if feed.Source == nil {
			continue
		}
		topic := feed.Source.Topic
		if had, has := e.old.Sources[topic].Partitions, e.next.Sources[topic].Partitions; had != 0 && had != has {
			e.refuse("topic %s went from %d to %d partitions, which moves the keys of %v, as it is AlreadyPartitioned", topic, had, has, node)
		}
	}
}

// Feeds returns the sources and repartitions that reach a node within its stage.
func Feeds(node *flow.Node) []*flow.Node {
	var feeds []*flow.Node
	seen := map[*flow.Node]bool{}
	var visit func(*flow.Node)
	visit = func(node *flow.Node) {
		if seen[node] {
			return
		}
		seen[node] = true
		if len(node.Inputs) == 0 {
			feeds = append(feeds, node)
		}
		for _, input := range node.Inputs {
			visit(input.Node)
		}
	}
	visit(node)
	return feeds
}
