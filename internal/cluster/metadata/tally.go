package metadata

import (
	"maps"

	"github.com/sillage-io/sillage/replication"
)

// tally counts an image's partitions, so that neither a change nor a periodic check has to visit them all.
type tally struct {
	partitions int
	// bound counts by Destination, and leaving counts the moving ones by the shard that they are in. Neither holds a zero.
	bound, leaving map[replication.ShardID]int
}

func (t tally) clone() tally {
	own := tally{t.partitions, map[replication.ShardID]int{}, map[replication.ShardID]int{}}
	maps.Copy(own.bound, t.bound)
	maps.Copy(own.leaving, t.leaving)
	return own
}

// add counts partitions in with a sign of 1, and out with -1.
func (t *tally) add(sign int, partitions ...Partition) {
	count := func(counts map[replication.ShardID]int, shard replication.ShardID) {
		if counts[shard] += sign; counts[shard] == 0 {
			delete(counts, shard)
		}
	}
	t.partitions += sign * len(partitions)
	for _, partition := range partitions {
		count(t.bound, partition.Destination())
		if partition.Move != nil {
			count(t.leaving, partition.Shard)
		}
	}
}
