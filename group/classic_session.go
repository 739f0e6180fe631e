package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const batchedLeaveVersion = 3

// Heartbeat keeps a member's session alive, and tells it when to rejoin.
func (c *Coordinator) Heartbeat(now time.Time, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	c.now = now
	if g := c.consumerGroup(req.Group); g != nil {
		return &kmsg.HeartbeatResponse{ErrorCode: code(g.classicHeartbeat(req))}
	}
	g, m, err := c.classicMember(req.Group, req.Generation, req.MemberID, req.InstanceID)
	if err == nil {
		g.renewSession(m)
		if g.state == statePreparing {
			err = kerr.RebalanceInProgress
		}
	}
	return &kmsg.HeartbeatResponse{ErrorCode: code(err)}
}

// Leave handles LeaveGroup. However many members leave, the group rebalances once.
func (c *Coordinator) Leave(now time.Time, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	c.now = now
	leavers := req.Members
	if req.Version < batchedLeaveVersion {
		leavers = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	resp := kmsg.NewPtrLeaveGroupResponse()
	if g := c.consumerGroup(req.Group); g != nil {
		resp.Members = g.classicLeave(leavers)
	} else {
		resp.Members = c.leaveClassicGroup(req.Group, leavers)
	}
	if req.Version < batchedLeaveVersion {
		return &kmsg.LeaveGroupResponse{ErrorCode: resp.Members[0].ErrorCode}
	}
	return resp
}

func (c *Coordinator) leaveClassicGroup(groupID string, leavers []kmsg.LeaveGroupRequestMember) (answers []kmsg.LeaveGroupResponseMember) {
	g := c.classicGroup(groupID)
	anyLeft := false
	for _, leaver := range leavers {
		err := kerr.UnknownMemberID
		if g != nil {
			err = g.leave(leaver)
		}
		anyLeft = anyLeft || err == nil
		answers = append(answers, kmsg.LeaveGroupResponseMember{
			MemberID: leaver.MemberID, InstanceID: leaver.InstanceID, ErrorCode: code(err),
		})
	}
	if anyLeft && !g.isEmpty() {
		g.rebalance("a member left")
	}
	return answers
}

func (g *classicGroup) leave(leaver kmsg.LeaveGroupRequestMember) *kerr.Error {
	if g.removePending(leaver.MemberID) {
		return nil
	}
	if leaver.MemberID == "" && leaver.InstanceID != nil {
		// An admin tool removes a static member by its instance id alone.
		if m := g.byInstance[*leaver.InstanceID]; m != nil {
			leaver.MemberID = m.id
		}
	}
	m, err := g.identify(leaver.MemberID, leaver.InstanceID)
	if err == nil {
		g.removeMember(m)
	}
	return err
}
