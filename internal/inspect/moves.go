package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Reassignment is a partition's brokers before and after a move.
type Reassignment struct {
	TopicPartition
	From []int32 `json:"from"`
	To   []int32 `json:"to"`
}

// Move counts its bytes over all the brokers that gain a copy.
type Move struct {
	Reassignment
	CopiedBytes int64 `json:"copied_bytes"`
	TotalBytes  int64 `json:"total_bytes"`
	adding      []int32
}

func listMoves(ctx context.Context, from kmsg.Requestor, timeout time.Duration) ([]Move, error) {
	request := kmsg.NewPtrListPartitionReassignmentsRequest()
	request.TimeoutMillis = int32(timeout.Milliseconds())
	response, err := request.RequestWith(ctx, from)
	if err != nil {
		return nil, err
	}
	moves := []Move{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			moves = append(moves, Move{adding: p.AddingReplicas, Reassignment: Reassignment{
				TopicPartition{topic.Topic, p.Partition}, without(p.Replicas, p.AddingReplicas), without(p.Replicas, p.RemovingReplicas),
			}})
		}
	}
	slices.SortFunc(moves, func(a, b Move) int { return a.Compare(b.TopicPartition) })
	return moves, kerr.ErrorForCode(response.ErrorCode)
}

func without(ids, unwanted []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(unwanted, id) })
}

func (s *Survey) measureMoves() {
	for i := range s.Moves {
		m := &s.Moves[i]
		// The list of moves does not keep the order of the replicas that a partition starts from.
		if p, found := s.Partition(m.TopicPartition); found && len(without(m.From, p.Replicas)) == 0 {
			m.From = without(p.Replicas, m.adding)
		}
		var size int64
		for _, broker := range s.Brokers {
			if slices.Contains(m.From, broker.ID) {
				size = max(size, broker.sizes[m.TopicPartition])
			}
		}
		m.TotalBytes = size * int64(len(m.adding))
		for _, broker := range s.Brokers {
			if slices.Contains(m.adding, broker.ID) {
				m.CopiedBytes += min(broker.sizes[m.TopicPartition], size)
			}
		}
	}
}
