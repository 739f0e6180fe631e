package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// veteran is a consumer of the classic protocol, eager or cooperative, that can also lead.
type veteran struct {
	s           *story
	name        string
	instanceID  *string
	cooperative bool
	topics      []string

	id         string
	generation int32
	owned      partitionSet
	// next is the request that it sends when it gets a turn; nil while it waits for a reply.
	next    func()
	process int // replies to an earlier process, or connection, go unheard
}

// crash starts it afresh, and disconnect loses whatever reply it was waiting for.
func (v *veteran) crash() {
	v.id, v.owned = "", nil
	v.disconnect()
}

func (v *veteran) disconnect() {
	v.process++
	v.next = v.join
}

func (v *veteran) turn() {
	if send := v.next; send != nil {
		v.next = nil
		send()
		v.s.collect()
	}
}

// failed reacts to an error code, if there is one.
func (v *veteran) failed(errorCode int16) bool {
	switch errorCode {
	case 0:
		return false
	case kerr.UnknownMemberID.Code, kerr.FencedInstanceID.Code, kerr.GroupMaxSizeReached.Code:
		v.id, v.owned = "", nil
	case kerr.IllegalGeneration.Code:
		v.owned = nil
	}
	v.next = v.join
	return true
}

func (v *veteran) join() {
	if !v.cooperative {
		v.owned = nil
	}
	subscription := kmsg.ConsumerMemberMetadata{Version: 1, Topics: v.topics}
	for _, t := range v.s.c.withTopicNames(v.owned).TopicPartitions {
		subscription.OwnedPartitions = append(subscription.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: t.Topic, Partitions: t.Partitions})
	}
	req := (&client{group: testGroup, version: 9, id: v.id, instanceID: v.instanceID, protocolType: consumerProtocolType, session: sessionTimeout}).joinRequest()
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "plain", Metadata: subscription.AppendTo(nil)}}
	process := v.process
	v.s.c.Join(v.s.now, Client{ID: v.name}, req, func(resp *kmsg.JoinGroupResponse) {
		if process != v.process {
			return
		}
		if resp.ErrorCode == 0 || resp.ErrorCode == kerr.MemberIDRequired.Code {
			v.id, v.generation = resp.MemberID, resp.Generation
		}
		if !v.failed(resp.ErrorCode) {
			v.next = func() { v.sync(resp.Members) }
		}
	})
}

func (v *veteran) sync(members []kmsg.JoinGroupResponseMember) {
	req := &kmsg.SyncGroupRequest{Group: testGroup, Generation: v.generation, MemberID: v.id, InstanceID: v.instanceID, GroupAssignment: v.assign(members)}
	process := v.process
	v.s.c.Sync(v.s.now, req, func(resp *kmsg.SyncGroupResponse) {
		if process != v.process || v.failed(resp.ErrorCode) {
			return
		}
		var assignment kmsg.ConsumerMemberAssignment
		if err := assignment.ReadFrom(resp.MemberAssignment); err != nil && len(resp.MemberAssignment) > 0 {
			v.s.t.Fatal(err)
		}
		var assigned partitionSet
		for _, t := range assignment.Topics {
			assigned = v.s.c.appendNamed(assigned, t.Topic, t.Partitions)
		}
		assigned, v.next = newPartitionSet(assigned), v.heartbeat
		if _, revoked := v.owned.split(assigned.has); len(revoked) > 0 {
			v.next = v.join
		}
		v.owned = assigned
	})
}

// assign deals each topic out to its subscribers, but holds back what another still owns.
func (v *veteran) assign(members []kmsg.JoinGroupResponseMember) (assignments []kmsg.SyncGroupRequestGroupAssignment) {
	subscribers, owners := map[string][]string{}, map[topicPartition]string{}
	for _, m := range members {
		profile, owned, _ := v.s.c.readSubscription(m.ProtocolMetadata)
		for _, topic := range profile.topics {
			subscribers[topic] = append(subscribers[topic], m.MemberID)
		}
		for _, p := range owned {
			owners[p] = m.MemberID
		}
	}
	for _, m := range members {
		var assignment kmsg.ConsumerMemberAssignment
		for _, name := range sortedKeys(subscribers) {
			topic, dealt := v.s.topics[name], kmsg.ConsumerMemberAssignmentTopic{Topic: name}
			for index := range topic.Partitions {
				owner := owners[topicPartition{topic.ID, index}]
				if subscribers[name][int(index)%len(subscribers[name])] == m.MemberID && slices.Contains([]string{"", m.MemberID}, owner) {
					dealt.Partitions = append(dealt.Partitions, index)
				}
			}
			assignment.Topics = append(assignment.Topics, dealt)
		}
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	return assignments
}

func (v *veteran) heartbeat() {
	req := &kmsg.HeartbeatRequest{Group: testGroup, Generation: v.generation, MemberID: v.id, InstanceID: v.instanceID}
	if !v.failed(v.s.c.Heartbeat(v.s.now, req).ErrorCode) {
		v.next = v.heartbeat
	}
}

func (v *veteran) leave() {
	req := &kmsg.LeaveGroupRequest{Group: testGroup, MemberID: v.id}
	v.crash()
	v.s.c.Leave(v.s.now, req)
	v.s.collect()
}
