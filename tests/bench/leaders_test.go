package main

import "testing"

func TestALeaderThatLeftAndCameBackCountsAsAChange(t *testing.T) {
	before := partitionStates{{Partition: 0, Leader: 1, LeaderEpoch: 4}, {Partition: 1, Leader: 2, LeaderEpoch: 7}, {Partition: 2, Leader: 3}}
	after := partitionStates{{Partition: 2, Leader: 1, LeaderEpoch: 1}, {Partition: 1, Leader: 2, LeaderEpoch: 7}, {Partition: 0, Leader: 1, LeaderEpoch: 6}}
	if got := changedLeaders(before, after); got != 2 {
		t.Errorf("counted %d partitions, want 2", got)
	}
}
