package member

import (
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

// hand is what a worker has been dealt, its strongest claims first.
type hand struct {
	tasks   []Task
	byStage map[string]int
}

func (h *hand) add(task Task) {
	h.tasks = append(h.tasks, task)
	h.byStage[task.Topic]++
}

func fewerTasks(a, b *hand) int { return len(a.tasks) - len(b.tasks) }

// assign returns each worker's tasks. No worker has two more than another, of any stage or in all. As far as that
// allows, a task stays where it runs, or else goes where its state is.
func assign(tasks []Task, workers []Claims) [][]Task {
	hands := make([]*hand, len(workers))
	for i := range hands {
		hands[i] = &hand{byStage: map[string]int{}}
	}
	free := map[Task]bool{}
	for _, task := range tasks {
		free[task] = true
	}
	honourClaims(hands, workers, free)
	for _, task := range slices.SortedFunc(maps.Keys(free), Task.Compare) {
		slices.MinFunc(hands, func(a, b *hand) int {
			if difference := a.byStage[task.Topic] - b.byStage[task.Topic]; difference != 0 {
				return difference
			}
			return fewerTasks(a, b)
		}).add(task)
	}
	level(hands)
	given := make([][]Task, len(hands))
	for i, h := range hands {
		given[i] = h.tasks
	}
	return given
}

// honourClaims deals the tasks that are claimed, up to each worker's share of their stage.
func honourClaims(hands []*hand, workers []Claims, free map[Task]bool) {
	sizes, beyondShare := map[string]int{}, map[string]int{}
	for task := range free {
		sizes[task.Topic]++
	}
	take := func(h *hand, claimed []Task) {
		for _, task := range claimed {
			stage := task.Topic
			share, remainder := sizes[stage]/len(hands), sizes[stage]%len(hands)
			if !free[task] || h.byStage[stage] > share || h.byStage[stage] == share && beyondShare[stage] == remainder {
				continue
			}
			if h.byStage[stage] == share {
				beyondShare[stage]++
			}
			delete(free, task)
			h.add(task)
		}
	}
	for i, claims := range workers {
		take(hands[i], claims.Running)
	}
	for i, claims := range workers {
		take(hands[i], claims.Stored)
	}
}

// level evens the totals. The fuller of two hands has more of some stage, so moving one of those keeps the stages even.
func level(hands []*hand) {
	for {
		fullest, emptiest := slices.MaxFunc(hands, fewerTasks), slices.MinFunc(hands, fewerTasks)
		if fewerTasks(fullest, emptiest) < 2 {
			return
		}
		for i, task := range slices.Backward(fullest.tasks) {
			if fullest.byStage[task.Topic] > emptiest.byStage[task.Topic] {
				fullest.tasks = slices.Delete(fullest.tasks, i, i+1)
				fullest.byStage[task.Topic]--
				emptiest.add(task)
				break
			}
		}
	}
}
