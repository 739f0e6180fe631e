package server

import (
	"context"
	"sync"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/partition"
)

// askLeaders takes each question to the leader of its partition, all at once. It leaves out those that get no answer.
func askLeaders[Question comparable, Answer any](
	ctx context.Context, member *cluster.Member, service cluster.Service[[]Question, []Answer], questions []Question, about func(Question) partition.ID,
) map[Question]Answer {
	view, byLeader := member.View(), map[int32][]Question{}
	for _, question := range questions {
		id := about(question)
		if topic := view.TopicByID(id.Topic); topic != nil && int(id.Index) < len(topic.Partitions) {
			leader := view.Partition(topic, id.Index).Leader
			byLeader[leader] = append(byLeader[leader], question)
		}
	}
	delete(byLeader, cluster.NoBroker)
	var mu sync.Mutex
	var calls sync.WaitGroup
	found := map[Question]Answer{}
	for leader, asked := range byLeader {
		calls.Go(func() {
			answers, err := service.Call(ctx, leader, asked)
			mu.Lock()
			defer mu.Unlock()
			for i := 0; err == nil && i < min(len(answers), len(asked)); i++ {
				found[asked[i]] = answers[i]
			}
		})
	}
	calls.Wait()
	return found
}
