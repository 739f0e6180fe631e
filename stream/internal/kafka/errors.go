package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// lasting are the answers that trying again would only repeat.
var lasting = []*kerr.Error{
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	kerr.TransactionalIDAuthorizationFailed, kerr.SaslAuthenticationFailed, kerr.UnsupportedVersion,
	kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp,
	kerr.InvalidTopicException, kerr.InvalidPartitions, kerr.InvalidReplicationFactor, kerr.InvalidConfig,
	kerr.PolicyViolation, kerr.TopicDeletionDisabled, kerr.InvalidSessionTimeout, kerr.InvalidTransactionTimeout,
	kerr.InconsistentGroupProtocol, kerr.GroupMaxSizeReached,
}

type passing struct{ error }

func (p passing) Unwrap() error { return p.error }

// Failed says what a request was for, and marks its error as one that Passes unless the answer is a lasting one.
// It returns nil for nil.
func Failed(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
	if answer, ok := errors.AsType[*kerr.Error](err); ok && slices.Contains(lasting, answer) {
		return err
	}
	return passing{err}
}

// Passes says that an error came from the cluster or the network, and may not come again.
func Passes(err error) bool {
	_, ok := errors.AsType[passing](err)
	return ok
}

// retryPatience covers an election, and the spread of a new topic's metadata.
const retryPatience = 15 * time.Second

// retry repeats a request for as long as a broker's answer asks for that.
func retry(ctx context.Context, request func() error) error {
	deadline := time.Now().Add(retryPatience)
	for failures := 1; ; failures++ {
		err := request()
		again := kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
		if !again || time.Now().After(deadline) || Sleep(ctx, Backoff(failures)) != nil {
			return err
		}
	}
}
