package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestATransactionalCommitCountsFromWhenItsPartitionWasAssigned(t *testing.T) {
	eachVersionFrom(t, kmsg.TxnOffsetCommit, 5, func(t *testing.T, version int16) {
		x := newTxnProducer(t, version2Txn)
		ann, bob, partitions := newSubscribers(t)
		before := ann.request.MemberEpoch
		kept, gained := partitions[ann.indexes(partitions[0])[0]], partitions[bob.indexes(partitions[0])[0]]
		mustSucceed(t, "leave", bob.tryAt(t, -1).ErrorCode)
		converge(t, []int{4}, ann)
		try := func(memberID string, epoch int32, p partition) int16 {
			request := x.offsetRequest(version, ann.group, p, 1)
			request.MemberID, request.Generation = memberID, epoch
			return x.commitOffsetWith(t, ann.group, request)
		}
		wantCode(t, "a partition held then", try(ann.request.MemberID, before, kept), nil)
		wantCode(t, "one gained since", try(ann.request.MemberID, before, gained), since(version, 6, kerr.StaleMemberEpoch, kerr.IllegalGeneration))
		wantCode(t, "a member that has left", try(bob.request.MemberID, before, gained), kerr.UnknownMemberID)
		wantCode(t, "no member", try("", -1, gained), nil)
	})
}
