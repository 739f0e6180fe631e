package stream

import (
	"cmp"
	"slices"
	"time"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/worker"
)

// Status is one worker as of its last commit. Counts are since the worker started.
type Status struct {
	Job string `json:"job"`
	// State is "starting", "waiting" (for the workers with another version of the pipeline to stop), "restoring",
	// "running", "retrying", and in the end "finished", "stopped" or "failed".
	State string `json:"state"`
	// Error is why the worker is waiting, retrying or has failed.
	Error   string `json:"error,omitempty"`
	Commits int64  `json:"commits"`
	// Restored counts the records read from changelogs.
	Restored int64 `json:"restored"`
	// Steps has an entry for each source, repartition, stateful step and sink in each of the worker's tasks, and for any
	// other step that has met a bad record.
	Steps []StepStatus `json:"steps"`
	// Moved has the steps of the tasks that have gone to other workers, as they were then. Their counts are this worker's.
	Moved []StepStatus `json:"moved,omitempty"`
}

// StepStatus is one step in one task. A repartition has two kinds: "repartition" writes it, "repartitioned" reads it.
type StepStatus struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Partition int    `json:"partition"`

	// Watermark is zero before there is one, and once the step's input has Ended.
	Watermark time.Time `json:"watermark,omitzero"`
	Ended     bool      `json:"ended,omitzero"`
	// Idle says that the step's input is read to its end and silent, and holds no watermark back.
	Idle bool `json:"idle,omitzero"`
	// HeldBy is what a stateful step's watermark waits for, unless all its input is idle or has ended.
	HeldBy *SourcePartition `json:"heldBy,omitempty"`

	// Offset is the next to be read of a topic or a repartition, and Lag how far that is from the end. A repartition has
	// many values in an offset.
	Offset int64 `json:"offset,omitzero"`
	Lag    int64 `json:"lag"`
	// Paused says that the partition is not being read until the others' watermarks come closer.
	Paused bool `json:"paused,omitzero"`

	Read    int64 `json:"read"`    // by a source or a repartition
	Written int64 `json:"written"` // by a sink or a repartition
	Late    int64 `json:"late"`    // behind the watermark, and dropped or sent to a topic
	Bad     int64 `json:"bad"`     // skipped or dead-lettered
	Ahead   int64 `json:"ahead"`   // dated beyond MaxAhead
	// Tombstones counts the records with no value that a stream's source passed over.
	Tombstones int64 `json:"tombstones,omitzero"`
}

// SourcePartition is a partition of a source. If the watermark comes through another worker's task that has no single
// source, Source is the name of a repartition, and that worker's status says more.
type SourcePartition struct {
	Source    string `json:"source"`
	Partition int    `json:"partition"`
}

// Status describes this worker. It still does once the worker has stopped.
func (j *Job) Status() Status {
	report := j.runner.Report()
	status := Status{Job: j.name, State: string(report.State), Commits: report.Commits, Restored: report.Restored}
	status.Steps, status.Moved = j.stepStatuses(report, report.Tasks), j.stepStatuses(report, report.Moved)
	if report.Err != nil {
		status.Error = report.Err.Error()
	}
	return status
}

func (j *Job) stepStatuses(report worker.Report, tasks []worker.TaskReport) []StepStatus {
	steps := []StepStatus{}
	tasks = slices.SortedFunc(slices.Values(tasks), func(a, b worker.TaskReport) int {
		return cmp.Or(slices.Index(j.plan.Stages, a.Stage)-slices.Index(j.plan.Stages, b.Stage), a.Partition-b.Partition)
	})
	for _, task := range tasks {
		for i, node := range task.Stage.Nodes {
			if node.Name != "" && !task.Steps[i].Absent || task.Steps[i].Counts != (flow.Counts{}) {
				steps = append(steps, stepStatus(report, task, node, task.Steps[i]))
			}
		}
	}
	return steps
}

func stepStatus(report worker.Report, task worker.TaskReport, node *flow.Node, step worker.StepReport) StepStatus {
	counts := step.Counts
	status := StepStatus{
		Kind: node.Kind, Name: node.Name, Partition: task.Partition, Ended: step.Mark.At == flow.Ended, Idle: step.Mark.Idle,
		Offset: step.Offset, Lag: step.Lag, Paused: step.Paused,
		Read: counts.Read, Written: counts.Written, Late: counts.Late, Bad: counts.Bad, Ahead: counts.Ahead, Tombstones: counts.Tombstones,
	}
	if node.Receives != nil {
		status.Kind = "repartitioned"
	}
	if at := timeOf(step.Mark.At); step.Mark.At >= -flow.MaxTime && step.Mark.At <= flow.MaxTime && at.Year() >= 0 && at.Year() <= 9999 {
		status.Watermark = at // JSON has no other years
	}
	if node.Stateful {
		if holder, held := report.HeldBy(task, node); held {
			status.HeldBy = &SourcePartition{Source: holder.Node.Name, Partition: holder.Partition}
		}
	}
	return status
}
