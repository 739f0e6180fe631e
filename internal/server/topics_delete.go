package server

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

// A deletion names a topic by name or by id; a faulty one does both, or neither.
type deletion struct {
	name  string
	named bool
	id    [16]byte
}

func (d deletion) hasID() bool { return d.id != [16]byte{} }

func askedDeletions(request *kmsg.DeleteTopicsRequest) []deletion {
	var asked []deletion
	for _, name := range request.TopicNames {
		asked = append(asked, deletion{name: name, named: true})
	}
	for _, topic := range request.Topics {
		if topic.Topic == nil {
			asked = append(asked, deletion{id: topic.TopicID})
		} else {
			asked = append(asked, deletion{*topic.Topic, true, topic.TopicID})
		}
	}
	return asked
}

func (s *Server) deleteTopics(ctx context.Context, from caller, request *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	asked, repeated := distinct(askedDeletions(request), func(d deletion) deletion { return d })
	forbidden := s.deletionForbidden(request.Version)
	found := slices.Clone(asked)
	metered := s.meterMutations(from, request.Version >= 5, false)
	outcomes := s.editEach(ctx, request.TimeoutMillis, false, len(asked), metered.each(func(draft *metadata.Draft, i int) error {
		switch {
		case forbidden != nil:
			return forbidden
		case asked[i].named == asked[i].hasID():
			return protocol.Errorf(kerr.InvalidRequest, "give either the topic's name or its id")
		case repeated[asked[i]]:
			return errRepeatedTopic
		}
		topic, err := topicRef{name: asked[i].name, id: asked[i].id, byID: asked[i].hasID()}.find(draft.Image())
		if denied := s.authorizeDeletion(from, asked[i], topic); denied != nil {
			if topic != nil && s.permits(from, acl.Describe, acl.Topic(topic.Name)) {
				found[i].name, found[i].named = topic.Name, true
			}
			return denied
		}
		if err != nil {
			return err
		}
		found[i] = deletion{topic.Name, true, topic.ID}
		_, byName := repeated[deletion{name: topic.Name, named: true}]
		if _, byID := repeated[deletion{id: topic.ID}]; byName && byID {
			return errRepeatedTopic
		}
		return draft.DeleteTopic(topic.Name)
	}))

	response := &kmsg.DeleteTopicsResponse{ThrottleMillis: metered.throttleMillis()}
	answered := map[deletion]bool{}
	for i, err := range outcomes {
		if answered[found[i]] { // given once by name and once by id
			continue
		}
		answered[found[i]] = true
		result := kmsg.DeleteTopicsResponseTopic{TopicID: found[i].id, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
		if found[i].named {
			result.Topic = &found[i].name
		}
		response.Topics = append(response.Topics, result)
	}
	return response
}

// authorizeDeletion is given the topic, if it exists. Whether a name does is told only to those who may describe it.
func (s *Server) authorizeDeletion(from caller, asked deletion, topic *metadata.Topic) error {
	switch {
	case s.permits(from, acl.Delete, acl.Cluster()):
		return nil
	case asked.named && !s.permits(from, acl.Describe, acl.Topic(asked.name)):
		return s.deny(from, acl.Delete, acl.Topic(asked.name))
	case topic == nil:
		return nil
	}
	return s.authorize(from, acl.Delete, acl.Topic(topic.Name))
}

func (s *Server) deletionForbidden(version int16) error {
	if s.member.Settings().DeleteTopics {
		return nil
	}
	code := kerr.TopicDeletionDisabled
	if version < 3 { // older clients do not know that code
		code = kerr.InvalidRequest
	}
	return protocol.Errorf(code, "delete.topic.enable is false")
}
