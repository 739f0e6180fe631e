package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

func (s *Server) groupAdminAPIs() []api {
	return []api{
		handle(0, 5, s.listGroups),
		handle(0, 6, s.describeGroups),
		handle(0, 3, s.deleteGroups),
	}
}

// listLed calls list for each partition of a coordinator's topic that this broker leads, up to the first error.
func (s *Server) listLed(name string, list func(index int32) error) error {
	view := s.member.View()
	topic := view.Topic(name)
	if topic == nil {
		return nil
	}
	for index := range int32(len(topic.Partitions)) {
		if view.Partition(topic, index).Leader != s.member.ID() {
			continue
		}
		err := list(index)
		if errors.Is(err, kerr.NotCoordinator) {
			// What it holds is between brokers. Asking again is better than a list without that.
			return kerr.CoordinatorLoadInProgress
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listGroups lists the groups that this broker coordinates. Clients ask every broker.
func (s *Server) listGroups(ctx context.Context, from caller, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	resp := kmsg.NewPtrListGroupsResponse()
	err := s.listLed(offsetsTopic, func(index int32) error {
		partition, err := s.loadedPartition(ctx, index)
		if err != nil {
			return err
		}
		return partition.Do(ctx, func(m *groupMachine, _ time.Time) { resp.Groups = append(resp.Groups, m.List(req)...) })
	})
	if err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	if !s.permits(from, acl.Describe, acl.Cluster()) {
		resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool {
			return !s.permits(from, acl.Describe, acl.Group(g.Group))
		})
	}
	return resp
}

func (s *Server) describeGroups(ctx context.Context, from caller, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	return &kmsg.DescribeGroupsResponse{Groups: groupBatch[kmsg.DescribeGroupsResponseGroup]{
		from: from, needs: acl.Describe,
		answer: func(m *groupMachine, _ time.Time, id string) kmsg.DescribeGroupsResponseGroup {
			described := m.Describe(req.Version, id)
			if req.IncludeAuthorizedOperations && described.ErrorCode == 0 {
				described.AuthorizedOperations = s.authorizedOperations(from, acl.Group(id))
			}
			return described
		},
		refuse: func(id string, errorCode int16) kmsg.DescribeGroupsResponseGroup {
			refusal := kmsg.NewDescribeGroupsResponseGroup()
			refusal.Group, refusal.ErrorCode = id, errorCode
			return refusal
		},
	}.run(ctx, s, req.Groups)}
}

func (s *Server) deleteGroups(ctx context.Context, from caller, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	var shareGroups sync.Map
	groups := groupBatch[kmsg.DeleteGroupsResponseGroup]{
		from: from, needs: acl.Delete,
		answer: func(m *groupMachine, now time.Time, id string) kmsg.DeleteGroupsResponseGroup {
			if m.IsShareGroup(id) {
				shareGroups.Store(id, true)
				return kmsg.DeleteGroupsResponseGroup{Group: id}
			}
			return m.Delete(now, id)
		},
		refuse: func(id string, errorCode int16) kmsg.DeleteGroupsResponseGroup {
			return kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: errorCode}
		},
	}.run(ctx, s, req.Groups)
	for i, answer := range groups {
		if _, isShare := shareGroups.Load(answer.Group); isShare {
			groups[i] = s.deleteShareGroup(ctx, answer.Group)
		}
	}
	return &kmsg.DeleteGroupsResponse{Groups: groups}
}

// groupBatch answers a request about many groups, with one visit to each of their partitions.
type groupBatch[R any] struct {
	// from needs that operation on each group.
	from    caller
	needs   acl.Operation
	barrier bool
	answer  func(m *groupMachine, now time.Time, groupID string) R
	refuse  func(groupID string, errorCode int16) R
}

// run returns one answer for each distinct group, in the order asked.
func (b groupBatch[R]) run(ctx context.Context, s *Server, groupIDs []string) []R {
	places := map[string]int{}
	byPartition := map[int32][]string{}
	var answers []R
	for _, id := range groupIDs {
		if _, repeated := places[id]; repeated {
			continue
		}
		places[id], answers = len(answers), append(answers, *new(R))
		if err := s.authorize(b.from, b.needs, acl.Group(id)); err != nil {
			answers[places[id]] = b.refuse(id, protocol.ErrorCode(err))
			continue
		}
		index := s.offsetsPartitionOf(id)
		byPartition[index] = append(byPartition[index], id)
	}
	var visits sync.WaitGroup // concurrent, so that their barriers and writes share an fsync
	for index, ids := range byPartition {
		visits.Go(func() {
			partition, err := s.loadedPartition(ctx, index)
			if err == nil && b.barrier {
				err = partition.Barrier(ctx)
			}
			if err == nil {
				err = partition.Do(ctx, func(m *groupMachine, now time.Time) {
					for _, id := range ids {
						answers[places[id]] = b.answer(m, now, id)
					}
				})
			}
			if err != nil {
				for _, id := range ids {
					answers[places[id]] = b.refuse(id, protocol.ErrorCode(err))
				}
			}
		})
	}
	visits.Wait()
	return answers
}
