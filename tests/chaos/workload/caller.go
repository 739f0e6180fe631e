package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

const (
	// attemptTimeout is how soon a client gives up on a silent broker.
	attemptTimeout = 1500 * time.Millisecond
	backoff        = 100 * time.Millisecond
)

func (r *Run) newClient(ctx context.Context, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.WithContext(ctx), kgo.SeedBrokers(r.config.Seeds...), kgo.DisableClientMetrics(), kgo.AlwaysRetryEOF(),
		kgo.DialTimeout(attemptTimeout), kgo.RequestTimeoutOverhead(attemptTimeout), kgo.ProduceRequestTimeout(time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return backoff }), kgo.MetadataMinAge(2 * backoff), kgo.MetadataMaxAge(3 * time.Second),
		kgo.FetchMaxWait(300 * time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(segmentBytes / 2),
	}, options...)...)
	if err != nil {
		panic(err) // The options are wrong, which no fault can cause.
	}
	return client
}

// A caller sends single requests with no hidden retries, so that it knows what may have taken effect.
type caller struct {
	*actor
	client *kgo.Client
	routes map[route]int32
}

func (a *actor) newCaller(options ...kgo.Opt) *caller {
	return &caller{actor: a, client: a.newClient(a.crew.ctx, options...), routes: map[route]int32{}}
}

// A route leads to the broker that a request is for.
type route interface {
	find(c *caller) (int32, error)
}

type (
	toBroker      int32
	toLeader      history.Partition
	toCoordinator struct {
		keyType int8
		key     string
	}
)

func toGroup(id string) route         { return toCoordinator{0, id} }
func toTransactional(id string) route { return toCoordinator{1, id} }

func (to toBroker) find(*caller) (int32, error) { return int32(to), nil }

func (to toLeader) find(c *caller) (int32, error) {
	placement, err := c.locate(history.Partition(to))
	return placement.Leader, err
}

func (to toCoordinator) find(c *caller) (int32, error) {
	response, err := c.ask(pick(c.actor, c.client.SeedBrokers()), &kmsg.FindCoordinatorRequest{CoordinatorType: to.keyType, CoordinatorKeys: []string{to.key}})
	if err != nil {
		return -1, err
	}
	found := response.(*kmsg.FindCoordinatorResponse).Coordinators[0]
	return found.NodeID, kerr.ErrorForCode(found.ErrorCode)
}

// locate asks any broker where a partition is.
func (c *caller) locate(p history.Partition) (placement kmsg.MetadataResponseTopicPartition, _ error) {
	response, err := c.ask(pick(c.actor, c.client.SeedBrokers()), &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &p.Topic}}})
	if err != nil {
		return placement, err
	}
	for _, placement := range response.(*kmsg.MetadataResponse).Topics[0].Partitions {
		if placement.Partition == p.Index {
			return placement, kerr.ErrorForCode(placement.ErrorCode)
		}
	}
	return placement, kerr.UnknownTopicOrPartition
}

func (c *caller) ask(broker *kgo.Broker, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(c.crew.ctx, attemptTimeout)
	defer cancel()
	return broker.Request(ctx, request)
}

var errNotSent = errors.New("not sent")

// once makes one attempt. codeOf finds the error code in the response.
func once[Response kmsg.Response](c *caller, to route, request kmsg.Request, codeOf func(Response) int16) (response Response, err error) {
	defer func() {
		if err != nil {
			delete(c.routes, to)
			c.setback(fmt.Errorf("%s to %v: %w", kmsg.NameForKey(request.Key()), to, err))
		}
	}()
	id, known := c.routes[to]
	if !known {
		if id, err = to.find(c); err != nil {
			return response, fmt.Errorf("%w: %v", errNotSent, err)
		}
		c.routes[to] = id
	}
	answer, err := c.ask(c.client.Broker(int(id)), request)
	if err != nil {
		return response, err
	}
	response = answer.(Response)
	return response, kerr.ErrorForCode(codeOf(response))
}

// isRefusal reports whether err is an answer that a client would not retry.
func isRefusal(err error) bool {
	var code *kerr.Error
	return errors.As(err, &code) && !code.Retriable && code != kerr.UnknownServerError && code != kerr.ConcurrentTransactions
}

// A result is how a request ended after all its attempts.
type result struct {
	err error
	// strayed means that some attempt got no clear answer. It may have taken effect, or may yet.
	strayed bool
}

func resultOf(err error) result {
	harmless := err == nil || isRefusal(err) || errors.Is(err, errNotSent) || errors.Is(err, kerr.ConcurrentTransactions)
	return result{err: err, strayed: !harmless}
}

func (r result) outcome() history.Outcome {
	switch {
	case r.err == nil:
		return history.OK
	case r.strayed:
		return history.Unknown
	}
	return history.Failed
}

// insist makes attempts until one succeeds or is refused, or the crew is cancelled.
func insist[Response kmsg.Response](c *caller, to route, request kmsg.Request, codeOf func(Response) int16) (Response, result) {
	for strayed := false; ; {
		response, err := once(c, to, request, codeOf)
		strayed = strayed || resultOf(err).strayed
		if err == nil || isRefusal(err) || !sleep(c.crew.ctx, backoff) {
			return response, result{err, strayed}
		}
	}
}
