package metadata

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func movingWorld(t *testing.T) *world {
	w := newWorld(t, "", "", "")
	w.createOn("t", []int32{1})
	w.must(reassigning("t", 2, 3))
	return w
}

func TestAMoveEndsAboveItsSourcesEpoch(t *testing.T) {
	w := movingWorld(t)
	begun := w.first("t")
	w.equal("phase", begun.Move.Phase, Copying)
	w.term = 7
	w.advanceMoves((*Draft).SealMove, (*Draft).ProceedWithMove)
	w.equal("epoch", w.first("t").Move.LeaderEpoch, 7+begun.EpochBase+moveEpochGap)
	w.equal("the earlier image's phase", begun.Move.Phase, Copying)

	w.refuses(kerr.ReassignmentInProgress, reassigning("t"))
	w.refuses(kerr.ReassignmentInProgress, reassigning("t", 3))
	w.refuses(nil, reassigning("t", 2, 3))

	w.do(func(d *Draft) { d.FinishMove(w.moves()[0], 4) })
	w.equal("partition", w.first("t"), Partition{Shard: begun.Move.Target, Generation: begun.Move.Generation, EpochBase: 4})
	w.equal("the empty shard", w.draft().EmptyShards()[0].ID, begun.Shard)
}

func TestAMoveCanBeCancelledUntilItProceeds(t *testing.T) {
	for _, cancel := range []func(*Draft) error{reassigning("t"), reassigning("t", 1)} {
		w := movingWorld(t)
		w.advanceMoves((*Draft).SealMove)
		w.must(cancel)
		w.equal("destination", w.destinations(), "[[1]]")
		w.refuses(kerr.NoReassignmentInProgress, reassigning("t"))
	}
}

func TestAStepOfAnEarlierMoveDoesNothing(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"cancelled": func(w *world) { w.must(reassigning("t")) },
		"begun again": func(w *world) {
			w.must(reassigning("t"))
			w.must(reassigning("t", 2, 3))
			w.advanceMoves((*Draft).SealMove)
		},
		"restarted": func(w *world) { w.advanceMoves((*Draft).RestartMove, (*Draft).SealMove) },
		"replaced":  func(w *world) { w.must(reassigning("t", 3)) },
		"topic made again": func(w *world) {
			w.must(func(d *Draft) error { return d.DeleteTopic("t") })
			w.createOn("t", []int32{1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := movingWorld(t)
			w.advanceMoves((*Draft).SealMove)
			seen := w.moves()[0]
			interrupt(w)
			draft := w.draft()
			draft.ProceedWithMove(seen)
			w.equal("the draft is empty", draft.Empty(), true)
		})
	}
}

func TestImpossibleMovesAreRefused(t *testing.T) {
	w := movingWorld(t)
	w.refuses(kerr.UnknownTopicOrPartition, reassigning("other", 1))
	for _, index := range []int32{-1, 1} {
		w.refuses(kerr.UnknownTopicOrPartition, func(d *Draft) error { return d.Reassign("t", index, []int32{1}) })
	}
	for _, replicas := range [][]int32{{}, {2, 2}, {9}} {
		w.refuses(kerr.InvalidReplicaAssignment, reassigning("t", replicas...))
	}
}
