package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/protocol"
)

// syncNamesProtocolVersion is the SyncGroup version from which the protocol must be named.
const syncNamesProtocolVersion = 5

func (s *Server) groupMembershipAPIs() []api {
	return []api{
		handle(0, 9, s.joinGroup),
		handle(0, 5, s.syncGroup),
		handle(0, 4, s.heartbeat),
		handle(0, 5, s.leaveGroup),
	}
}

func (s *Server) joinGroup(ctx context.Context, from caller, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	if err := s.authorize(from, acl.Read, acl.Group(req.Group)); err != nil {
		return &kmsg.JoinGroupResponse{ErrorCode: protocol.ErrorCode(err), Generation: -1}
	}
	client := group.Client{ID: from.clientID, Host: "/" + from.host}
	resp, err := parkInGroup(ctx, s, req.Group, func(m *groupMachine, now time.Time, reply func(*kmsg.JoinGroupResponse)) {
		m.Join(now, client, req, reply)
	})
	if err != nil {
		return &kmsg.JoinGroupResponse{ErrorCode: protocol.ErrorCode(err), Generation: -1, MemberID: req.MemberID}
	}
	return resp
}

func (s *Server) syncGroup(ctx context.Context, from caller, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	if req.Version >= syncNamesProtocolVersion && (req.ProtocolType == nil || req.Protocol == nil) {
		return &kmsg.SyncGroupResponse{ErrorCode: kerr.InconsistentGroupProtocol.Code}
	}
	if err := s.authorize(from, acl.Read, acl.Group(req.Group)); err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	resp, err := parkInGroup(ctx, s, req.Group, func(m *groupMachine, now time.Time, reply func(*kmsg.SyncGroupResponse)) {
		m.Sync(now, req, reply)
	})
	if err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	return resp
}

func (s *Server) heartbeat(ctx context.Context, from caller, req *kmsg.HeartbeatRequest) (resp *kmsg.HeartbeatResponse) {
	if err := s.authorize(from, acl.Read, acl.Group(req.Group)); err != nil {
		return &kmsg.HeartbeatResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	err := s.inNamedGroup(ctx, req.Group, func(m *groupMachine, now time.Time) { resp = m.Heartbeat(now, req) })
	switch code := protocol.ErrorCode(err); code {
	case 0:
		return resp
	case kerr.CoordinatorLoadInProgress.Code:
		return &kmsg.HeartbeatResponse{} // sessions start afresh when loading ends
	default:
		return &kmsg.HeartbeatResponse{ErrorCode: code}
	}
}

func (s *Server) leaveGroup(ctx context.Context, from caller, req *kmsg.LeaveGroupRequest) (resp *kmsg.LeaveGroupResponse) {
	if err := s.authorize(from, acl.Read, acl.Group(req.Group)); err != nil {
		return &kmsg.LeaveGroupResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	err := s.inNamedGroup(ctx, req.Group, func(m *groupMachine, now time.Time) { resp = m.Leave(now, req) })
	if err != nil {
		return &kmsg.LeaveGroupResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	return resp
}

// namedGroupPartition finds a group for the APIs that refuse the empty group id. The others
// allow it, because old clients commit their offsets under it.
func (s *Server) namedGroupPartition(ctx context.Context, groupID string) (*coordinator.Partition[*groupMachine], error) {
	if groupID == "" {
		return nil, kerr.InvalidGroupID
	}
	return s.loadedPartition(ctx, s.offsetsPartitionOf(groupID))
}

func (s *Server) inNamedGroup(ctx context.Context, groupID string, op func(*groupMachine, time.Time)) error {
	partition, err := s.namedGroupPartition(ctx, groupID)
	if err != nil {
		return err
	}
	return partition.Do(ctx, op)
}

func parkInGroup[R any](ctx context.Context, s *Server, groupID string, op func(*groupMachine, time.Time, func(*R))) (*R, error) {
	partition, err := s.namedGroupPartition(ctx, groupID)
	if err != nil {
		return nil, err
	}
	return coordinator.Park(ctx, partition, op)
}
