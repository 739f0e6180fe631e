package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// moveWait is how long a move is asked for while other faults keep the metadata from changing.
const moveWait = 2 * time.Second

// listPartitions finds what there is to move, which includes the coordinators' topics.
func (t *trial) listPartitions(ctx context.Context) error {
	listed, err := t.admin.ListTopicsWithInternal(ctx)
	t.topics = listed.TopicsSet().Sorted()
	return errors.Join(err, listed.Error())
}

// move takes a partition of each of two topics away from a broker. Then it gives them three replicas again, so
// that they are copied, whether or not the first move has ended.
func move(t *trial, _ *node, f fault) bool {
	topics, partition := f.random.Perm(len(t.topics))[:2], f.random.Int()
	reassign := func(replicas int) bool {
		var request kadm.AlterPartitionAssignmentsReq
		for _, topic := range topics {
			var target []int32
			for _, i := range f.random.Perm(t.brokers)[:min(replicas, t.brokers)] {
				target = append(target, t.nodes[i].ID)
			}
			request.Assign(t.topics[topic].Topic, int32(partition%len(t.topics[topic].Partitions)), target)
		}
		ctx, cancel := context.WithTimeout(context.Background(), moveWait)
		defer cancel()
		return await(ctx, func() bool {
			answers, err := t.admin.AlterPartitionAssignments(ctx, request)
			err = errors.Join(err, answers.Error())
			t.note("%s: %v: %v", f.name, request, err)
			return err == nil
		})
	}
	shrunk := reassign(2)
	time.Sleep(f.hold / 2)
	return reassign(3) || shrunk
}

func (t *trial) awaitMoves(ctx context.Context) {
	var (
		moving kadm.ListPartitionReassignmentsResponses
		err    error
	)
	if !await(ctx, func() bool {
		moving, err = t.admin.ListPartitionReassignments(ctx, t.topics.IntoSet())
		return err == nil && len(moving.Sorted()) == 0
	}) {
		t.report(stuckMove, "partitions still move after the faults have healed: %v, %v", moving.Sorted(), err)
	}
}
