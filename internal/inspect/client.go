// Package inspect reads the state of a cluster as an ordinary client, for the commands and the console to show.
// It is not offered to other programs.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// RetryInterval is the pause before a question is asked again.
const RetryInterval = 50 * time.Millisecond

// Client asks a cluster, and repeats what fails for a passing reason.
type Client struct {
	Kafka   *kgo.Client
	Admin   *kadm.Client
	Timeout time.Duration
	// TimeoutName is what errors call Timeout.
	TimeoutName string
	// Remark is told what an answer leaves out.
	Remark func(format string, args ...any)
}

// Use sets the connection that c asks on.
func (c *Client) Use(kafka *kgo.Client) {
	c.Kafka, c.Admin = kafka, kadm.NewClient(kafka)
	c.Admin.SetTimeoutMillis(int32(c.Timeout.Milliseconds()))
}

// Await calls ready until it returns true or an error, or the timeout passes.
func (c *Client) Await(ctx context.Context, what string, ready func() (bool, error)) error {
	deadline := time.Now().Add(c.Timeout)
	for {
		if done, err := ready(); done || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting for %s (%s is %v)", what, c.TimeoutName, c.Timeout)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(RetryInterval):
		}
	}
}

// Retry repeats a request while the broker's error is one that passes, such as a
// coordinator that is still loading. The client leaves some of those to its caller.
func Retry[T any](ctx context.Context, c *Client, request func() (T, error)) (answer T, err error) {
	gaveUp := c.Await(ctx, "an answer", func() (bool, error) {
		answer, err = request()
		cause := err
		if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
			cause = shards.Errs[0].Err
		}
		return !kerr.IsRetriable(cause), nil
	})
	if errors.Is(gaveUp, context.Canceled) {
		return answer, gaveUp
	}
	return answer, err
}
