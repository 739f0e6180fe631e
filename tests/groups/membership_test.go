package groups

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const group = "readers"

func joinRequest(instanceID string, session time.Duration) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: group, InstanceID: &instanceID, ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "plain"}},
		SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: int32(patience.Milliseconds()),
	}
}

// joinAlone makes a static member the whole group, and returns its member id and assignment.
func (s *site) joinAlone(session time.Duration, assignment string) (memberID, assigned string) {
	s.t.Helper()
	joined := ask[*kmsg.JoinGroupResponse](s, joinRequest("first", session))
	s.check(kerr.ErrorForCode(joined.ErrorCode))
	s.expect(joined.Generation, int32(1))
	synced := ask[*kmsg.SyncGroupResponse](s, &kmsg.SyncGroupRequest{
		Group: group, Generation: 1, MemberID: joined.MemberID, ProtocolType: joined.ProtocolType, Protocol: joined.Protocol,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: []byte(assignment)}},
	})
	s.check(kerr.ErrorForCode(synced.ErrorCode))
	return joined.MemberID, string(synced.MemberAssignment)
}

func (s *site) heartbeat(memberID string) error {
	s.t.Helper()
	req := &kmsg.HeartbeatRequest{Group: group, Generation: 1, MemberID: memberID, InstanceID: new("first")}
	return kerr.ErrorForCode(ask[*kmsg.HeartbeatResponse](s, req).ErrorCode)
}

// dialUntilUp hides the downtime from franz-go, which rejoins after a few refused connections.
func dialUntilUp(ctx context.Context, network, address string) (net.Conn, error) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
	}
}

func TestConsumerCarriesOnWithoutARebalance(t *testing.T) {
	eachWayDown(t, func(s *site, restart func()) {
		var assignments atomic.Int32
		consumer := s.client(
			kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.FetchMaxWait(100*time.Millisecond),
			kgo.HeartbeatInterval(10*time.Millisecond),
			kgo.Dialer(dialUntilUp),
			kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { assignments.Add(1) }),
		)
		passOn := func(value string) {
			producer := s.client(kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
			s.check(producer.ProduceSync(s.ctx, kgo.StringRecord(value)).FirstErr())
			var records []*kgo.Record
			for len(records) == 0 {
				records = consumer.PollFetches(s.ctx).Records()
				s.check(s.ctx.Err())
			}
			s.expect(string(records[0].Value), value)
			s.check(consumer.CommitRecords(s.ctx, records...))
		}
		membership := func() string { return fmt.Sprint(consumer.GroupMetadata()) }

		passOn("before")
		before := membership()
		restart()
		passOn("after")
		s.expect(membership(), before)
		s.expect(assignments.Load(), int32(1))
		s.expect(s.groups(), "[readers:Stable]")
		s.expect(s.offsets(group), "[orders/0=2]")
	})
}

func TestStaticMemberKeepsItsAssignmentAndItsFence(t *testing.T) {
	eachWayDown(t, func(s *site, restart func()) {
		oldID, _ := s.joinAlone(patience, "the first assignment")
		restart()
		s.check(s.heartbeat(oldID))
		newID, assigned := s.joinAlone(patience, "ignored")
		s.expect(assigned, "the first assignment")
		restart()
		s.expect(s.heartbeat(oldID), kerr.FencedInstanceID)
		s.check(s.heartbeat(newID))
	})
}

func TestMemberThatDiedWithTheBrokerTimesOut(t *testing.T) {
	s := newSite(t)
	s.commit(group, topic, 0, 1) // keeps the group from being removed once it is empty
	memberID, _ := s.joinAlone(2*time.Second, "")
	s.check(s.Kill())
	s.restart()
	s.await(s.groups, "[readers:Empty]")
	s.expect(s.heartbeat(memberID), kerr.UnknownMemberID)
}

func TestStopSendsAParkedJoinAway(t *testing.T) {
	s := newSite(t)
	s.joinAlone(patience, "")
	answer := make(chan error, 1)
	connection := s.client().SeedBrokers()[0]
	go func() {
		resp, err := joinRequest("second", patience).RequestWith(s.ctx, connection)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		answer <- err
	}()
	s.await(s.groups, "[readers:PreparingRebalance]")
	s.check(s.Stop())
	s.expect(<-answer, kerr.NotCoordinator)
}
