package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

const (
	anyLeaderEpoch = -1
	// minRequestTimeout covers the commit that every change waits for here.
	// Kafka answers many of them from memory, so clients send timeouts as low as 0.
	minRequestTimeout = 5 * time.Second
)

func requestTimeout(timeoutMillis int32) time.Duration {
	return max(time.Duration(timeoutMillis)*time.Millisecond, minRequestTimeout)
}

func withRequestTimeout(ctx context.Context, timeoutMillis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, requestTimeout(timeoutMillis))
}

// A topicRef is how a request names a topic: by name or by id, as its version has it.
type topicRef struct {
	name string
	id   [16]byte
	byID bool
}

func (r topicRef) find(image *metadata.Image) (*metadata.Topic, error) {
	if r.byID {
		if topic := image.TopicByID(r.id); topic != nil {
			return topic, nil
		}
		return nil, kerr.UnknownTopicID
	}
	if topic := image.Topic(r.name); topic != nil {
		return topic, nil
	}
	return nil, kerr.UnknownTopicOrPartition
}

// hasPartition is false for a nil topic.
func hasPartition(topic *metadata.Topic, index int32) bool {
	return topic != nil && index >= 0 && int(index) < len(topic.Partitions)
}

type partitionRef struct {
	topic topicRef
	index int32
}

func namedPartition(topic string, index int32) partitionRef {
	return partitionRef{topic: topicRef{name: topic}, index: index}
}

// lead returns a partition that this broker leads, in the epoch that the client believes it does.
func (s *Server) lead(ctx context.Context, ref partitionRef, believedEpoch int32) (cluster.Replica, error) {
	return s.replica(ctx, ref, believedEpoch, false)
}

// confirmLead is lead for an answer that decides where a consumer resumes, which a deposed leader must not give.
func (s *Server) confirmLead(ctx context.Context, ref partitionRef, believedEpoch int32, askedAt time.Time) (cluster.Replica, error) {
	replica, err := s.lead(ctx, ref, believedEpoch)
	if err == nil {
		err = confirm(ctx, replica, askedAt)
	}
	return replica, err
}

func confirm(ctx context.Context, replica cluster.Replica, askedAt time.Time) error {
	ctx, cancel := withRequestTimeout(ctx, 0)
	defer cancel()
	err := replica.BarrierSince(ctx, askedAt)
	if err != nil && ctx.Err() != nil {
		return kerr.NotLeaderForPartition
	}
	return err
}

func (s *Server) replica(ctx context.Context, ref partitionRef, believedEpoch int32, followerWillDo bool) (cluster.Replica, error) {
	topic, err := ref.topic.find(s.member.Image())
	if err != nil {
		return cluster.Replica{}, err
	}
	replica, err := s.member.Local(topic, ref.index)
	if err != nil || !replica.Leads && !followerWillDo {
		replica, err = s.member.Lead(ctx, topic, ref.index)
	}
	switch {
	case err != nil || believedEpoch == anyLeaderEpoch || believedEpoch == replica.LeaderEpoch:
		return replica, err
	case believedEpoch < replica.LeaderEpoch:
		return cluster.Replica{}, kerr.FencedLeaderEpoch
	}
	return cluster.Replica{}, kerr.UnknownLeaderEpoch
}

// partitionErrorCode is protocol.ErrorCode for clients that may predate KAFKA_STORAGE_ERROR.
func partitionErrorCode(err error, knowsStorageError bool) int16 {
	if !knowsStorageError && errors.Is(err, kerr.KafkaStorageError) {
		return kerr.NotLeaderForPartition.Code
	}
	return protocol.ErrorCode(err)
}

// leaderHints tells a client that came to the wrong broker, or with an old
// epoch, where to go, which saves it a Metadata request.
type leaderHints struct {
	member   *cluster.Member
	listener string
	view     *cluster.View
	// brokers are the leaders that find has named.
	brokers []kmsg.MetadataResponseBroker
}

// find returns the leader to name beside an error code, or -1 twice.
func (h *leaderHints) find(ref partitionRef, errorCode int16) (leader, epoch int32) {
	if errorCode != kerr.NotLeaderForPartition.Code && errorCode != kerr.FencedLeaderEpoch.Code {
		return -1, -1
	}
	if h.view == nil {
		h.view = h.member.View()
	}
	topic, err := ref.topic.find(h.view.Image)
	if err != nil || ref.index < 0 || int(ref.index) >= len(topic.Partitions) {
		return -1, -1
	}
	status := h.view.Partition(topic, ref.index)
	broker, reachable := describeBroker(h.view.Broker(status.Leader), h.listener)
	if !reachable {
		return -1, -1
	}
	if !slices.ContainsFunc(h.brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == broker.NodeID }) {
		h.brokers = append(h.brokers, broker)
	}
	return status.Leader, status.LeaderEpoch
}
