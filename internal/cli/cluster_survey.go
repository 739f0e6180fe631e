package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/sillage-io/sillage/internal/inspect"
)

var errNoMajority = errors.New("the metadata has no leader: a majority of its voters is down or cut off")

// survey adds what the commands conclude from one.
type survey struct{ *inspect.Survey }

func (s *survey) existingBroker(id int32) (*inspect.Broker, error) {
	if broker := s.Broker(id); broker != nil {
		return broker, nil
	}
	return nil, fmt.Errorf("there is no broker %d; the cluster has %s", id, joinIDs(s.brokerIDs(func(*inspect.Broker) bool { return true })))
}

func (s *survey) brokerIDs(wanted func(*inspect.Broker) bool) (ids []int32) {
	for _, broker := range s.Brokers {
		if wanted(broker) {
			ids = append(ids, broker.ID)
		}
	}
	return ids
}

// survey starts over if the broker that it asks goes away.
func (c *client) survey(ctx context.Context) (s *survey, err error) {
	s = &survey{}
	gaveUp := c.Await(ctx, "the cluster", func() (bool, error) {
		s.Survey, err = c.Survey(ctx)
		return err == nil || inspect.IsDenial(err), nil
	})
	if errors.Is(gaveUp, context.Canceled) {
		return nil, gaveUp
	}
	if err != nil {
		return nil, fmt.Errorf("describe the cluster: %w", c.connectionCause(inspect.Refusal(err, "")))
	}
	return s, c.checkSeesEveryTopic(ctx, s)
}

// surveyToChange is survey for a command that needs the metadata to have a leader.
func (c *client) surveyToChange(ctx context.Context) (*survey, error) {
	s, err := c.survey(ctx)
	if err == nil && s.Quorum == nil {
		return nil, fmt.Errorf("%w; see 'broker cluster status'", errNoMajority)
	}
	return s, err
}
