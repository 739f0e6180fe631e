// Package flow runs one task of a pipeline: records and the time come in, and records and changes of state come out.
// It opens no connection or file and reads no clock, so a worker, a test driver and an in-process run share it.
// It is not offered to other programs.
package flow

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// MaxParallelism bounds the tasks of a stage that a repartition feeds.
const MaxParallelism = 1024

// Graph is a pipeline as its author declared it. Nodes come after their inputs.
type Graph struct {
	Nodes    []*Node
	problems []error
}

// Node is one step. At most one of Source, Sends and Receives is set.
type Node struct {
	Kind   string // "map", "window": for diagrams, errors and the manifest
	Name   string // state is found by it; empty for a step with none
	Inputs []Port

	// Stateful says that the step keeps cells or timers, or acts on the watermark. It must have a Name.
	Stateful bool
	// Layout is all that the meaning of its stored state depends on. A redeploy that changes an entry is refused.
	Layout map[string]string
	// Retracts says that the step's output can hold retractions. Add sets it if an input's can, unless Absorbs is set.
	Retracts, Absorbs bool
	// Writes lists the topics that the step passes to Step.Write.
	Writes []string
	// Compacts says that those topics are meant to be compacted.
	Compacts bool
	// Joins says that a key must be in the same partition of every input.
	Joins bool

	Source   *Source
	Sends    *Shuffle
	Receives *Shuffle

	// Build wires the step into one task, after the steps that it feeds.
	Build func(*Step)
}

// Port is one output of a node.
type Port struct {
	Node  *Node
	Index int
}

// String names the step in errors.
func (n *Node) String() string {
	if n.Name == "" {
		return n.Kind
	}
	return fmt.Sprintf("%s %q", n.Kind, n.Name)
}

// A name becomes part of a topic's name, and of keys in which a zero byte ends it.
var validName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,80}$`)

// CheckName says what is wrong with the name of a job or a step.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("the name %q must be 1 to 80 letters, digits, '_' or '-'", name)
	}
	return nil
}

// Add appends a node, and returns its first output.
func (g *Graph) Add(node *Node) Port {
	for _, input := range node.Inputs {
		if !slices.Contains(g.Nodes, input.Node) {
			g.Refuse("%v reads a stream of another pipeline", node)
			continue
		}
		node.Retracts = node.Retracts || input.Node.Retracts && !node.Absorbs
	}
	if node.Stateful || node.Sends != nil {
		if err := CheckName(node.Name); err != nil {
			g.Refuse("%s: %w", node.Kind, err)
		}
	}
	for _, other := range g.Nodes {
		if node.Name != "" && other.Name == node.Name && other.namespace() == node.namespace() && node.namespace() != "" {
			g.Refuse("%v has the same name as %v", node, other)
		}
	}
	g.Nodes = append(g.Nodes, node)
	return Port{Node: node}
}

// namespace keeps the state of a topic's reader apart from that of a step named like the topic.
func (n *Node) namespace() string {
	switch {
	case n.Source != nil:
		return "source:"
	case n.Receives != nil:
		return "repartition:"
	case n.Stateful:
		return "step:"
	}
	return ""
}

// StateName is what the step's state is stored under, unique in the graph. It is empty if the step can have none.
func (n *Node) StateName() string {
	if n.namespace() == "" {
		return ""
	}
	return n.namespace() + n.Name
}

// Refuse records a mistake in the pipeline, which Plan reports.
func (g *Graph) Refuse(format string, args ...any) {
	g.problems = append(g.problems, fmt.Errorf(format, args...))
}

// Plan is a graph cut at its repartitions.
type Plan struct {
	Stages []*Stage
	// timed has the nodes whose watermark some step acts on.
	timed map[*Node]bool
}

// Stage is the steps that run together in each of its tasks. Task p reads partition p of every source that has one.
type Stage struct {
	Nodes []*Node
	// Sources are the nodes with Source or Receives set.
	Sources []*Node
	// Stored are the nodes that keep state. A stage with none needs no Store.
	Stored []*Node
	// Parallelism is the partitions that the author asked of the repartitions into this stage, or 0.
	Parallelism int
}

// Plan checks the graph, and cuts it into stages.
func (g *Graph) Plan() (*Plan, error) {
	if len(g.problems) > 0 {
		return nil, errors.Join(g.problems...)
	}
	if len(g.Nodes) == 0 {
		return nil, errors.New("the pipeline has no source")
	}
	plan := &Plan{timed: g.timedNodes()}
	leader := g.connect()
	stages := map[*Node]*Stage{}
	for _, node := range g.Nodes {
		stage := stages[leader(node)]
		if stage == nil {
			stage = &Stage{}
			stages[leader(node)] = stage
			plan.Stages = append(plan.Stages, stage)
		}
		if err := stage.add(node, plan.timed[node]); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

func (s *Stage) add(node *Node, timed bool) error {
	s.Nodes = append(s.Nodes, node)
	if node.Source != nil || node.Receives != nil {
		s.Sources = append(s.Sources, node)
	}
	// A receiver remembers which senders have ended, and a custom source its position.
	if node.Stateful || node.Receives != nil || node.Source != nil && (timed || node.Source.Read != nil) {
		s.Stored = append(s.Stored, node)
	}
	if node.Receives == nil {
		return nil
	}
	asked := node.Receives.Parallelism
	if asked != 0 && s.Parallelism != 0 && asked != s.Parallelism {
		return fmt.Errorf("%v asks for a parallelism of %d, but meets a stream with %d", node, asked, s.Parallelism)
	}
	s.Parallelism = cmp.Or(asked, s.Parallelism)
	return nil
}

// connect returns a function that gives the same node for all the nodes of a stage.
func (g *Graph) connect() func(*Node) *Node {
	parent := map[*Node]*Node{}
	leader := func(node *Node) *Node {
		for parent[node] != nil {
			node = parent[node]
		}
		return node
	}
	for _, node := range g.Nodes {
		for _, input := range node.Inputs {
			if a, b := leader(node), leader(input.Node); a != b {
				parent[a] = b
			}
		}
	}
	return leader
}

func (g *Graph) timedNodes() map[*Node]bool {
	timed := map[*Node]bool{}
	for _, node := range slices.Backward(g.Nodes) {
		if !node.Stateful && !timed[node] {
			continue
		}
		timed[node] = true
		for _, input := range node.Inputs {
			timed[input.Node] = true
		}
		if node.Receives != nil {
			timed[node.Receives.Sender] = true
		}
	}
	return timed
}

// Shape is how many tasks and partitions a plan runs with.
type Shape struct {
	Tasks      map[*Stage]int
	Partitions map[*Shuffle]int
}

// Shape sizes the plan. topics has the partitions of each source topic. existing has those of repartitions that an
// earlier run made, by name, which stay as they are. By default a stage has as many tasks as the widest that feeds it.
func (p *Plan) Shape(topics, existing map[string]int) (Shape, error) {
	shape := Shape{Tasks: map[*Stage]int{}, Partitions: map[*Shuffle]int{}}
	senders := map[*Shuffle]int{}
	pending := slices.Clone(p.Stages)
	for len(pending) > 0 {
		// A stage that feeds itself, directly or not, never has all its senders sized.
		next := max(0, slices.IndexFunc(pending, func(stage *Stage) bool {
			return !slices.ContainsFunc(stage.Sources, func(n *Node) bool { return n.Receives != nil && senders[n.Receives] == 0 })
		}))
		stage := pending[next]
		pending = slices.Delete(pending, next, next+1)
		tasks, err := stage.size(topics, existing, senders)
		if err != nil {
			return Shape{}, err
		}
		shape.Tasks[stage] = tasks
		for _, node := range stage.Nodes {
			if node.Joins {
				if fewest, most := node.partitions(topics, tasks); fewest != most {
					return Shape{}, fmt.Errorf("%v has %d partitions on one side and %d on the other, so they cannot be AlreadyPartitioned alike", node, fewest, most)
				}
			}
			if node.Sends != nil {
				senders[node.Sends] = tasks
			}
			if node.Receives != nil {
				shape.Partitions[node.Receives] = tasks
			}
		}
	}
	return shape, nil
}

func (s *Stage) size(topics, existing map[string]int, senders map[*Shuffle]int) (int, error) {
	fixed, widestTopic, widestSender := s.Parallelism, 0, 0
	for _, node := range s.Sources {
		if node.Source != nil {
			widestTopic = max(widestTopic, node.Source.partitions(topics))
			continue
		}
		widestSender = max(widestSender, senders[node.Receives])
		if had := existing[node.Name]; had != 0 {
			if fixed != 0 && fixed != had {
				return 0, fmt.Errorf("%v has %d partitions, and cannot change to %d: its state is spread by them", node, had, fixed)
			}
			fixed = had
		}
	}
	if fixed != 0 && widestTopic > fixed {
		return 0, fmt.Errorf("a repartition with %d partitions meets a topic with %d: repartition that topic too", fixed, widestTopic)
	}
	return cmp.Or(fixed, widestTopic, min(widestSender, MaxParallelism), 1), nil
}

// partitions returns the least and the greatest number of partitions among the sources of its stage that feed a node.
func (n *Node) partitions(topics map[string]int, tasks int) (fewest, most int) {
	if n.Source != nil {
		return n.Source.partitions(topics), n.Source.partitions(topics)
	}
	if n.Receives != nil {
		return tasks, tasks
	}
	fewest = tasks
	for _, input := range n.Inputs {
		low, high := input.Node.partitions(topics, tasks)
		fewest, most = min(fewest, low), max(most, high)
	}
	return fewest, most
}
