package metadata

import (
	"slices"
	"testing"

	"github.com/sillage-io/sillage/replication"
)

func TestRecoverKeepsWhatTheSurvivorHoldsAndEmptiesTheRest(t *testing.T) {
	w := newWorld(t, "", "", "")
	for name, replicas := range map[string][]int32{
		"held": {2, 1}, "lost": {2, 3}, "leaving": {1}, "left": {1}, "arriving": {2}, "arrived": {2}, "arrived-alone": {2},
	} {
		w.createOn(name, replicas)
	}
	w.must(reassigning("left", 3))
	w.must(reassigning("arrived", 2, 1))
	w.must(reassigning("arrived-alone", 1))
	w.advanceMoves((*Draft).SealMove, (*Draft).ProceedWithMove)
	w.must(reassigning("leaving", 3))
	w.must(reassigning("arriving", 2, 1))

	before := w.Image()
	var emptied []Assignment
	recovering := func(d *Draft) {
		image := w.Image()
		emptied = d.Recover(1, func(id replication.ShardID) bool { return slices.Contains(image.Shard(id).Replicas(), 1) })
	}
	w.do(recovering)
	after := w.Image()
	w.equal("emptied", emptied, "[{arriving 0 [2]} {lost 0 [2 3]}]")
	for name, want := range map[string]string{
		"held": "[[2 1]]", "lost": "[[1]]", "leaving": "[[1]]", "left": "[[1]]", "arriving": "[[1]]", "arrived": "[[2 1]]", "arrived-alone": "[[1]]",
	} {
		w.equal(name, w.destinations(name), want)
	}
	w.equal("a held partition", w.first("held"), before.Topic("held").Partitions[0])
	w.equal("an emptied partition is a new one", w.first("lost").Generation, after.Revision)
	w.equal("moves that go on", len(w.moves()), 2)
	for _, moving := range w.moves() {
		w.equal(moving.Topic.Name+" moves between two shards", moving.Shard != moving.Move.Target && after.Shard(moving.Shard) != nil, true)
	}
	w.equal("counters jump", after.Revision > before.Revision+recoveryRevisionGap && after.NextProducerID >= recoveryProducerGap && after.LastShard >= recoveryShardGap, true)

	w.do(recovering)
	w.equal("emptied by a second recovery", len(emptied), 0)
}
