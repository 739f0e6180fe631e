package inspect

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Refusal words a broker's error with the broker's own message if it sent one.
func Refusal(err error, message string) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		return err
	}
	if IsDenial(code) {
		return denial{code, message}
	}
	if message == "" {
		message = code.Description
	}
	return fmt.Errorf("%s (%s)", strings.TrimSuffix(message, "."), code.Message)
}

// BrokerError is Refusal for a code and a message as a response has them. The code stays in its chain.
func BrokerError(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil {
		return nil
	}
	if message == nil {
		message = new("")
	}
	return Reword(err, Refusal(err, *message))
}

// Reword returns an error with the text of words, and cause in its chain.
func Reword(cause, words error) error { return wordedError{words, cause} }

type wordedError struct {
	error
	code error
}

func (e wordedError) Unwrap() error { return e.code }

var deniedResources = map[*kerr.Error]string{
	kerr.TopicAuthorizationFailed:           "topic",
	kerr.GroupAuthorizationFailed:           "group",
	kerr.ClusterAuthorizationFailed:         "cluster",
	kerr.TransactionalIDAuthorizationFailed: "transactional id",
}

// A denial is a broker's refusal for want of an ACL.
type denial struct {
	code *kerr.Error
	// message is the broker's own, if it sent one.
	message string
}

func (d denial) Error() string {
	// Kafka's messages hold nothing but the code's meaning, or a dump of the request.
	if !strings.Contains(d.message, "lacks the permission") {
		d.message = "the ACLs of the " + deniedResources[d.code] + " do not allow it"
	}
	return fmt.Sprintf("%s (%s)", d.message, d.code.Message)
}

func (d denial) Unwrap() error { return d.code }

// IsDenial reports whether an ACL refused a request.
func IsDenial(err error) bool {
	for code := range deniedResources {
		if errors.Is(err, code) {
			return true
		}
	}
	return false
}
