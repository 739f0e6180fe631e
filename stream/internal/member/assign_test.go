package member

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTasksAreSpreadEvenlyAndStayWhereTheyCan(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tasks []Task
		for stage := range 1 + random.IntN(5) {
			for index := range 1 + random.Int32N(9) {
				tasks = append(tasks, Task{Topic: fmt.Sprint(stage), Index: index})
			}
		}
		workers := make([]Claims, 1+random.IntN(5))
		first := assign(tasks, workers)
		checkSpread(t, seed, tasks, first)

		for _, restarted := range []bool{false, true} {
			for i := range workers {
				if workers[i] = (Claims{Running: first[i]}); restarted {
					workers[i] = Claims{Stored: first[i]}
				}
			}
			for i, given := range assign(tasks, workers) {
				if !slices.Equal(slices.SortedFunc(slices.Values(given), Task.Compare), first[i]) {
					t.Fatalf("seed %d: worker %d had %v, and for no reason has %v", seed, i, first[i], given)
				}
			}
		}
		checkSpread(t, seed, tasks, assign(tasks, slices.Concat(workers, []Claims{{Running: []Task{{Topic: "gone"}}}})))
	}
}

func checkSpread(t *testing.T, seed uint64, tasks []Task, given [][]Task) {
	t.Helper()
	if all := slices.SortedFunc(slices.Values(slices.Concat(given...)), Task.Compare); !slices.Equal(all, tasks) {
		t.Fatalf("seed %d: %v were assigned as %v", seed, tasks, given)
	}
	gap := func(counted func(Task) bool) int {
		loads := make([]int, len(given))
		for i := range given {
			for _, task := range given[i] {
				if counted(task) {
					loads[i]++
				}
			}
		}
		return slices.Max(loads) - slices.Min(loads)
	}
	uneven := slices.ContainsFunc(tasks, func(of Task) bool { return gap(func(task Task) bool { return task.Topic == of.Topic }) > 1 })
	if uneven || gap(func(Task) bool { return true }) > 1 {
		t.Fatalf("seed %d: %v is uneven", seed, given)
	}
}
