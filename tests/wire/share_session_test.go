package wire

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func atSessionEpoch(epoch int32) func(*kmsg.ShareFetchRequest) {
	return func(r *kmsg.ShareFetchRequest) { r.ShareSessionEpoch = epoch }
}

func TestShareSessionEpochs(t *testing.T) {
	t.Parallel()
	s := newShareGroup(t).joinToRead(t, newQueue(t, 1))
	acknowledgeAt := func(epoch int32) int16 {
		request := s.acknowledgeRequest()
		request.ShareSessionEpoch = epoch
		return s.acknowledgeWith(t, request).ErrorCode
	}
	for _, epoch := range []int32{1, closeSession} {
		wantCode(t, "fetch with no session", s.tryFetch(t, atSessionEpoch(epoch)).ErrorCode, kerr.ShareSessionNotFound)
		wantCode(t, "acknowledge with no session", acknowledgeAt(epoch), kerr.ShareSessionNotFound)
	}
	wantCode(t, "acknowledge to open one", acknowledgeAt(0), kerr.InvalidShareSessionEpoch)
	s.wantRuns(t, "0-0x1")
	wantCode(t, "fetch at a later epoch", s.tryFetch(t, atSessionEpoch(s.sessionEpoch+1)).ErrorCode, kerr.InvalidShareSessionEpoch)
	wantCode(t, "acknowledge at a later epoch", acknowledgeAt(s.sessionEpoch+1), kerr.InvalidShareSessionEpoch)

	// A new session replaces the old, and the member keeps its locks.
	s.sessionEpoch = 0
	s.wantNothing(t)
	s.acknowledge(t, ack(0, 0, accept))
}

func TestShareRequestsMustNameTheirMember(t *testing.T) {
	t.Parallel()
	s := newShareGroup(t).joinToRead(t, newPartition(t))
	for name, edit := range map[string]func(*kmsg.ShareFetchRequest){
		"no group":         func(r *kmsg.ShareFetchRequest) { r.GroupID = nil },
		"no member":        func(r *kmsg.ShareFetchRequest) { r.MemberID = nil },
		"an empty member":  func(r *kmsg.ShareFetchRequest) { r.MemberID = new("") },
		"a long member id": func(r *kmsg.ShareFetchRequest) { r.MemberID = new(strings.Repeat("m", 37)) },
	} {
		wantCode(t, name, s.tryFetch(t, edit).ErrorCode, kerr.InvalidRequest)
	}
}

func TestEndingAShareSessionReleasesItsRecords(t *testing.T) {
	t.Parallel()
	eachCase(t, map[string]func(*testing.T, *sharer){
		"acknowledge": func(t *testing.T, s *sharer) {
			s.sessionEpoch = closeSession
			s.acknowledge(t, ack(0, 0, accept))
		},
		"fetch": func(t *testing.T, s *sharer) {
			got := s.fetch(t, atSessionEpoch(closeSession), func(r *kmsg.ShareFetchRequest) { r.Topics[0] = s.p.shared(ack(0, 0, accept)) })
			wantCode(t, "the last acknowledgement", got.AcknowledgeErrorCode, nil)
		},
		"disconnect": func(t *testing.T, s *sharer) {
			s.acknowledge(t, ack(0, 0, accept))
			s.conn.close()
		},
	}, func(t *testing.T, end func(*testing.T, *sharer)) {
		// The locks outlast the test's patience.
		g, p := newShareGroup(t, "share.record.lock.duration.ms=60000"), newQueue(t, 3)
		s, other := g.joinToRead(t, p), g.joinToRead(t, p)
		s.wantRuns(t, "0-2x1")
		other.wantNothing(t)
		end(t, s)
		other.wantRuns(t, "1-2x2")
		s.conn = dial(t, p.leader)
		wantCode(t, "the session afterwards", s.tryFetch(t, atSessionEpoch(1000)).ErrorCode, kerr.ShareSessionNotFound)
	})
}

func TestAShareSessionRemembersItsPartitions(t *testing.T) {
	t.Parallel()
	s := newShareGroup(t).joinToRead(t, newQueue(t, 1))
	unnamed := func(r *kmsg.ShareFetchRequest) { r.Topics = nil }
	s.wantRuns(t, "0-0x1")
	s.p.fill(t, 1)
	s.wantRuns(t, "1-1x1", unnamed)

	s.p.fill(t, 1)
	forgetting := func(r *kmsg.ShareFetchRequest) {
		r.ForgottenTopicsData = []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: s.p.topicID, Partitions: []int32{0}}}
	}
	equal(t, "once forgotten", runsOf(s.fetch(t, unnamed, forgetting)), "")
	s.acknowledge(t, ack(0, 1, accept))
	s.wantRuns(t, "2-2x1")
}

func TestShareFetchOfUnknownPartitions(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newPartition(t)
	for want, unknown := range map[*kerr.Error]partition{kerr.UnknownTopicID: p.inUnknownTopic(), kerr.UnknownTopicOrPartition: p.withIndex(7)} {
		s := g.joinToRead(t, p)
		s.p = unknown
		wantCode(t, "the partition", s.fetch(t, forever).ErrorCode, want)
	}
}

func TestShareRequestsNameTheLeader(t *testing.T) {
	t.Parallel()
	if len(brokerIDs(t)) < 2 {
		t.Skip("needs a cluster")
	}
	s := newShareGroup(t).joinToRead(t, newQueue(t, 1))
	for id, addr := range brokers(t) {
		if id != s.p.leaderID {
			s.conn = dial(t, addr)
		}
	}
	response := s.startFetch(t, forever).await(t)
	got, leader := s.p.about(t, response), only(t, response.NodeEndpoints)
	wantCode(t, "fetch", got.ErrorCode, kerr.NotLeaderForPartition)
	equal(t, "the leader", got.CurrentLeader.LeaderID, s.p.leaderID)
	equal(t, "its address", hostPort(leader.Host, leader.Port), s.p.leader)
	wantCode(t, "acknowledge", s.tryAcknowledge(t, ack(0, 0, accept)), kerr.NotLeaderForPartition)
}

func TestShareGroupsCanBeLimitedAndTurnedOff(t *testing.T) {
	t.Parallel()
	useOwnBroker(t, map[string]string{"group.share.max.size": "1", "group.share.max.share.sessions": "1"})
	g, p := newShareGroup(t), newQueue(t, 1)
	s, extra := g.joinToRead(t, p), g.newSharer()
	wantCode(t, "a second member", extra.heartbeatWith(t, extra.heartbeatRequest(p.topic)).ErrorCode, kerr.GroupMaxSizeReached)

	s.wantRuns(t, "0-0x1")
	other := newShareGroup(t).joinToRead(t, p)
	wantCode(t, "a second session", other.tryFetch(t, atSessionEpoch(0)).ErrorCode, kerr.ShareSessionLimitReached)
	s.quit(t)
	other.wantRuns(t, "0-0x1")

	const downgrade = 2
	off := []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "share.version", UpgradeType: downgrade}}
	request := &kmsg.UpdateFeaturesRequest{Version: 2, TimeoutMillis: foreverMs, FeatureUpdates: off}
	mustSucceed(t, "turn share groups off", call[*kmsg.UpdateFeaturesResponse](t, seed(t), request).ErrorCode)
	eventually(t, "describe", kerr.UnsupportedVersion.Code, func() int16 { return g.describeShare(t).ErrorCode })
	wantCode(t, "heartbeat", other.heartbeatWith(t, other.heartbeatRequest()).ErrorCode, kerr.UnsupportedVersion)
	wantCode(t, "fetch", other.tryFetch(t, atSessionEpoch(0)).ErrorCode, kerr.UnsupportedVersion)
}
