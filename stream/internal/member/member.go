// Package member shares a job's tasks among its workers through a classic consumer group.
//
// It speaks the protocol itself, because what it assigns are tasks, which need not have a topic to subscribe to, and
// because a commit must name the generation that its tasks came from. A worker commits before it joins and does nothing
// until it has its tasks, so one round moves them safely, and those that stay keep their caches.
// It is not offered to other programs.
package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/stream/internal/kafka"
)

const (
	protocolType  = "consumer" // so that stock tools show the partitions and their lag
	protocolName  = "sillage-stream"
	formatVersion = 1

	// rebalanceTimeout is how long the others wait for a live worker to commit and join.
	rebalanceTimeout = time.Minute
)

// Offer is what a worker joins with.
type Offer struct {
	// Revision is that of its manifest. Only workers with the latest get tasks.
	Revision int64
	// Inputs has every task of the job, with the partitions that it reads.
	Inputs map[Task][]kafka.Partition
	Claims Claims
}

// message is the user data of a member's subscription, and of its assignment.
type message struct {
	Version  int    `json:"version"`
	Revision int64  `json:"revision"`
	Claims   Claims `json:"claims,omitzero"`
	Tasks    []Task `json:"tasks,omitempty"`
}

func (m message) encode() []byte {
	m.Version = formatVersion
	data, _ := json.Marshal(m) // it has only numbers and strings
	return data
}

func decodeMessage(data []byte) (m message, err error) {
	err = json.Unmarshal(data, &m)
	if m.Version > formatVersion {
		return m, fmt.Errorf("another worker speaks format version %d, and this release up to %d", m.Version, formatVersion)
	}
	return m, err
}

// Member is a worker's part in its group, for one goroutine.
type Member struct {
	conn           *kafka.Conn
	group          string
	sessionTimeout time.Duration
	onStale        func()
	id             string
	seat           *Seat
}

// New returns a member that has not joined. onStale is called, on another goroutine, when a Seat becomes Stale.
func New(conn *kafka.Conn, group string, sessionTimeout time.Duration, onStale func()) *Member {
	return &Member{conn: conn, group: group, sessionTimeout: sessionTimeout, onStale: onStale}
}

// Seat returns what the last Join did, or nil if it failed or the member has left.
func (m *Member) Seat() *Seat { return m.seat }

// Join takes part in a rebalance. The worker must commit nothing until it returns.
func (m *Member) Join(ctx context.Context, offer Offer) (*Seat, error) {
	previous := m.vacate()
	for {
		seat, err := m.joinOnce(ctx, offer)
		switch {
		case err == nil:
			seat.Continues = previous != nil && previous.MemberID == seat.MemberID && seat.Generation-previous.Generation <= 1
			m.seat = seat
			return seat, nil
		case errors.Is(err, kerr.UnknownMemberID):
			m.id = ""
		case errors.Is(err, kerr.InconsistentGroupProtocol):
			return nil, kafka.Failed(err, "group %s has consumers that are not this job's workers; give the job another name", m.group)
		case !errors.Is(err, kerr.MemberIDRequired) && !errors.Is(err, kerr.RebalanceInProgress) && !errors.Is(err, kerr.IllegalGeneration):
			return nil, err
		}
	}
}

func (m *Member) vacate() *Seat {
	seat := m.seat
	if m.seat = nil; seat != nil {
		seat.stop()
	}
	return seat
}

func (m *Member) joinOnce(ctx context.Context, offer Offer) (*Seat, error) {
	subscription := kmsg.NewConsumerMemberMetadata()
	subscription.UserData = message{Revision: offer.Revision, Claims: offer.Claims}.encode()
	subscription.Topics = slices.Sorted(maps.Keys(offer.partitionsOf(slices.Collect(maps.Keys(offer.Inputs)))))
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.MemberID, join.ProtocolType = m.group, m.id, protocolType
	join.SessionTimeoutMillis = int32(m.sessionTimeout.Milliseconds())
	join.RebalanceTimeoutMillis = int32(max(rebalanceTimeout, m.sessionTimeout).Milliseconds())
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: protocolName, Metadata: subscription.AppendTo(nil)}}
	joined, err := join.RequestWith(ctx, m.conn.Client)
	if err == nil {
		if err = kerr.ErrorForCode(joined.ErrorCode); err == nil || errors.Is(err, kerr.MemberIDRequired) {
			m.id = joined.MemberID
		}
	}
	if err != nil {
		return nil, kafka.Failed(err, "joining group %s with a session timeout of %v", m.group, m.sessionTimeout)
	}
	request := kmsg.NewPtrSyncGroupRequest()
	request.Group, request.MemberID, request.Generation = m.group, m.id, joined.Generation
	request.ProtocolType, request.Protocol = new(protocolType), new(protocolName)
	if joined.LeaderID == m.id {
		if request.GroupAssignment, err = offer.lead(joined.Members); err != nil {
			return nil, err
		}
	}
	sentAt := time.Now()
	synced, err := request.RequestWith(ctx, m.conn.Client)
	if err == nil {
		err = kerr.ErrorForCode(synced.ErrorCode)
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err == nil {
		err = assignment.ReadFrom(synced.MemberAssignment)
	}
	if err != nil {
		return nil, kafka.Failed(err, "getting tasks from group %s", m.group)
	}
	given, err := decodeMessage(assignment.UserData)
	if err != nil {
		return nil, fmt.Errorf("the assignment from group %s: %w", m.group, err)
	}
	return m.takeSeat(kafka.Membership{Group: m.group, MemberID: m.id, Generation: joined.Generation}, given, sentAt), nil
}

func (o Offer) partitionsOf(tasks []Task) map[string][]int32 {
	var partitions []kafka.Partition
	for _, task := range tasks {
		partitions = append(partitions, o.Inputs[task]...)
	}
	return kafka.ByTopic(partitions)
}

// lead assigns the tasks. A leader whose manifest is not the latest does not know them, and assigns none: it learns of
// the revision from its own assignment, and joins again.
func (o Offer) lead(members []kmsg.JoinGroupResponseMember) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	latest, offers := o.Revision, map[string]message{}
	for _, member := range members {
		var subscription kmsg.ConsumerMemberMetadata
		err := subscription.ReadFrom(member.ProtocolMetadata)
		if err == nil {
			offers[member.MemberID], err = decodeMessage(subscription.UserData)
		}
		if err != nil {
			return nil, fmt.Errorf("the subscription of member %s: %w", member.MemberID, err)
		}
		latest = max(latest, offers[member.MemberID].Revision)
	}
	ids := slices.Sorted(maps.Keys(offers))
	current := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return offers[id].Revision != latest })
	tasks := map[string][]Task{}
	if latest == o.Revision && len(current) > 0 {
		var claims []Claims
		for _, id := range current {
			claims = append(claims, offers[id].Claims)
		}
		for i, given := range assign(slices.Collect(maps.Keys(o.Inputs)), claims) {
			tasks[current[i]] = given
		}
	}
	var assignments []kmsg.SyncGroupRequestGroupAssignment
	for _, id := range ids {
		assignment := kmsg.ConsumerMemberAssignment{UserData: message{Revision: latest, Tasks: tasks[id]}.encode()}
		for topic, partitions := range o.partitionsOf(tasks[id]) {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions})
		}
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: assignment.AppendTo(nil)})
	}
	return assignments, nil
}

// Leave gives the tasks up at once. If it fails, the others wait for the session timeout.
func (m *Member) Leave(ctx context.Context) error {
	m.vacate()
	id := m.id
	if m.id = ""; id == "" {
		return nil
	}
	return Remove(ctx, m.conn, m.group, id)
}
