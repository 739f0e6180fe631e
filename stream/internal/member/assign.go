package member

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sillage-io/sillage/stream/internal/kafka"
)

// Task is known by its partition of its stage's changelog.
type Task = kafka.Partition

// Claims are the tasks that a worker would like.
type Claims struct {
	Running []Task `json:"running"`
	Stored  []Task `json:"stored"` // their state is in its folder
}

// dealer spreads each stage evenly over the workers. What is left over of the stages is spread evenly too.
type dealer struct {
	tasks     [][]Task
	stageLoad []map[string]int
	spares    []int // each worker's tasks beyond its even share of their stage
	taken     map[Task]bool

	stageSize    map[string]int
	stageSpares  map[string]int // not yet dealt
	spareShare   int
	largerShares int // how many workers may yet go beyond spareShare
}

// assign returns each worker's tasks. As far as balance allows, a task stays where it runs, or else goes where its state is.
func assign(tasks []Task, workers []Claims) [][]Task {
	d := newDealer(tasks, len(workers))
	for _, wanted := range []func(Claims) []Task{
		func(c Claims) []Task { return c.Running },
		func(c Claims) []Task { return c.Stored },
	} {
		for worker, claims := range workers {
			for _, task := range wanted(claims) {
				if taken, exists := d.taken[task]; exists && !taken && d.hasRoom(worker, task.Topic) {
					d.give(worker, task)
				}
			}
		}
	}
	for _, task := range slices.SortedFunc(maps.Keys(d.taken), Task.Compare) {
		if !d.taken[task] {
			d.give(d.leastLoaded(task.Topic), task)
		}
	}
	return d.tasks
}

func newDealer(tasks []Task, workers int) *dealer {
	d := &dealer{
		tasks: make([][]Task, workers), spares: make([]int, workers),
		taken: map[Task]bool{}, stageSize: map[string]int{}, stageSpares: map[string]int{},
	}
	for range workers {
		d.stageLoad = append(d.stageLoad, map[string]int{})
	}
	for _, task := range tasks {
		d.taken[task] = false
		d.stageSize[task.Topic]++
	}
	spares := 0
	for stage, size := range d.stageSize {
		d.stageSpares[stage] = size % workers
		spares += size % workers
	}
	d.spareShare, d.largerShares = spares/workers, spares%workers
	return d
}

func (d *dealer) share(stage string) int { return d.stageSize[stage] / len(d.tasks) }

func (d *dealer) hasRoom(worker int, stage string) bool {
	if load := d.stageLoad[worker][stage]; load != d.share(stage) {
		return load < d.share(stage)
	}
	return d.stageSpares[stage] > 0 && (d.spares[worker] < d.spareShare || d.spares[worker] == d.spareShare && d.largerShares > 0)
}

func (d *dealer) leastLoaded(stage string) (least int) {
	for worker := range d.tasks {
		if cmp.Or(d.stageLoad[worker][stage]-d.stageLoad[least][stage], d.spares[worker]-d.spares[least]) < 0 {
			least = worker
		}
	}
	return least
}

func (d *dealer) give(worker int, task Task) {
	if d.stageLoad[worker][task.Topic] == d.share(task.Topic) {
		d.stageSpares[task.Topic]--
		if d.spares[worker] == d.spareShare {
			d.largerShares--
		}
		d.spares[worker]++
	}
	d.stageLoad[worker][task.Topic]++
	d.tasks[worker], d.taken[task] = append(d.tasks[worker], task), true
}
