package member

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/stream/internal/kafka"
)

// Roster returns the ids of a group's members, by their client id.
func Roster(ctx context.Context, conn *kafka.Conn, group string) (map[string][]string, error) {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{group}
	response, err := request.RequestWith(ctx, conn.Client)
	if err != nil {
		return nil, kafka.Failed(err, "describing group %s", group)
	}
	roster := map[string][]string{}
	for _, described := range response.Groups {
		if err := kerr.ErrorForCode(described.ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, kafka.Failed(err, "describing group %s", group)
		}
		for _, member := range described.Members {
			roster[member.ClientID] = append(roster[member.ClientID], member.MemberID)
		}
	}
	return roster, nil
}

// Remove takes a member out of a group, if it is in it.
func Remove(ctx context.Context, conn *kafka.Conn, group, memberID string) error {
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID, request.Members = group, memberID, []kmsg.LeaveGroupRequestMember{{MemberID: memberID}}
	response, err := request.RequestWith(ctx, conn.Client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if errors.Is(err, kerr.UnknownMemberID) {
		return nil
	}
	return kafka.Failed(err, "leaving group %s", group)
}
