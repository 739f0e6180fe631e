package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/share"
)

var errNoShareLocks = protocol.Errorf(kerr.InvalidRecordState, "This member has no locks in the partition. They end with its session, and when the leader changes.")

// A shareExchange is one ShareFetch or ShareAcknowledge being answered.
type shareExchange struct {
	server  *Server
	from    caller
	session *shareSession
	group   settings.Group
	// reports are what the reply says, in order.
	reports []*shareReport
	byID    map[partition.ID]*shareReport
}

// A shareReport is what one partition has to say.
type shareReport struct {
	id partition.ID

	acknowledgements []share.Acknowledgement
	save             *shareSave
	acknowledgeErr   error

	records  []byte
	runs     []share.Run
	fetchErr error
}

func (s *Server) newShareExchange(from caller, session *shareSession) *shareExchange {
	return &shareExchange{server: s, from: from, session: session, group: s.groupSettings(session.member.group), byID: map[partition.ID]*shareReport{}}
}

func (x *shareExchange) report(id partition.ID) *shareReport {
	if x.byID[id] == nil {
		x.byID[id] = &shareReport{id: id}
		x.reports = append(x.reports, x.byID[id])
	}
	return x.byID[id]
}

func (r *shareReport) add(first, last int64, types []int8) {
	r.acknowledgements = append(r.acknowledgements, share.Acknowledgement{FirstOffset: first, LastOffset: last, Types: types})
}

func refOf(id partition.ID) partitionRef {
	return partitionRef{topicRef{id: id.Topic, byID: true}, id.Index}
}

// lead returns a partition that this broker leads and the caller may read.
func (x *shareExchange) lead(ctx context.Context, id partition.ID) (cluster.Replica, error) {
	topic, err := refOf(id).topic.find(x.server.member.Image())
	if err == nil {
		err = x.server.authorize(x.from, acl.Read, acl.Topic(topic.Name))
	}
	if err != nil {
		return cluster.Replica{}, err
	}
	return x.server.lead(ctx, refOf(id), anyLeaderEpoch)
}

// acknowledge applies the reports' acknowledgements, under the session's lock. None may be
// answered before settle.
func (x *shareExchange) acknowledge(ctx context.Context, renews bool) {
	for _, r := range x.reports {
		if len(r.acknowledgements) > 0 {
			r.save, r.acknowledgeErr = x.acknowledgePartition(ctx, r, renews)
		}
	}
}

func (x *shareExchange) acknowledgePartition(ctx context.Context, r *shareReport, renews bool) (*shareSave, error) {
	replica, err := x.lead(ctx, r.id)
	if err == nil {
		err = share.Validate(r.acknowledgements, renews)
	}
	if err != nil {
		return nil, err
	}
	hold := x.session.holds[r.id]
	if hold == nil || !hold.partition.isOf(replica) {
		return nil, errNoShareLocks
	}
	if _, failure := hold.partition.failed(); failure != nil {
		return nil, errNoShareLocks
	}
	return hold.partition.change(x.group, func(d *share.Delivery, now time.Time, rules share.Rules) error {
		return d.Acknowledge(now, x.session.member.id, r.acknowledgements, rules)
	})
}

// settle waits until the acknowledgements are on disk.
func (x *shareExchange) settle(ctx context.Context) {
	for _, r := range x.reports {
		if r.save != nil && r.acknowledgeErr == nil {
			r.acknowledgeErr = r.save.wait(ctx)
		}
	}
}

// byTopic returns the reports of each topic together.
func (x *shareExchange) byTopic() (topics [][]*shareReport) {
	places := map[[16]byte]int{}
	for _, r := range x.reports {
		if _, seen := places[r.id.Topic]; !seen {
			places[r.id.Topic], topics = len(topics), append(topics, nil)
		}
		topics[places[r.id.Topic]] = append(topics[places[r.id.Topic]], r)
	}
	return topics
}

func (s *Server) shareAcknowledge(ctx context.Context, from caller, request *kmsg.ShareAcknowledgeRequest) *kmsg.ShareAcknowledgeResponse {
	var session *shareSession
	member, err := s.admitShareMember(from, request.GroupID, request.MemberID)
	if err == nil {
		session, err = s.shares.sessions.resume(member, request.ShareSessionEpoch)
	}
	if err != nil {
		return &kmsg.ShareAcknowledgeResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	x := s.newShareExchange(from, session)
	func() {
		defer session.mu.Unlock()
		for _, topic := range request.Topics {
			for _, asked := range topic.Partitions {
				r := x.report(partition.ID{Topic: topic.TopicID, Index: asked.Partition})
				for _, batch := range asked.AcknowledgementBatches {
					r.add(batch.FirstOffset, batch.LastOffset, batch.AcknowledgeTypes)
				}
			}
		}
		if x.acknowledge(ctx, request.IsRenewAck); request.ShareSessionEpoch == closeShareEpoch {
			session.close()
		}
	}()
	x.settle(ctx)
	return x.acknowledgeResponse()
}

func (x *shareExchange) acknowledgeResponse() *kmsg.ShareAcknowledgeResponse {
	response := &kmsg.ShareAcknowledgeResponse{AcquisitionLockTimeoutMillis: int32(x.group.ShareRecordLockDuration.Milliseconds())}
	hints := leaderHints{member: x.server.member, listener: x.from.listener}
	for _, reports := range x.byTopic() {
		topic := kmsg.ShareAcknowledgeResponseTopic{TopicID: reports[0].id.Topic}
		for _, r := range reports {
			answer := kmsg.ShareAcknowledgeResponseTopicPartition{
				Partition: r.id.Index, ErrorCode: protocol.ErrorCode(r.acknowledgeErr), ErrorMessage: protocol.ErrorMessage(r.acknowledgeErr),
			}
			answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = hints.find(refOf(r.id), answer.ErrorCode)
			topic.Partitions = append(topic.Partitions, answer)
		}
		response.Topics = append(response.Topics, topic)
	}
	for _, broker := range hints.brokers {
		response.NodeEndpoints = append(response.NodeEndpoints, kmsg.ShareAcknowledgeResponseNodeEndpoint(broker))
	}
	return response
}
