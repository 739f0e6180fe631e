// Package protocol is Kafka's wire format: frames, request headers, record
// batches with their compression and validation, and error codes.
//
// It is not offered to other programs.
package protocol

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// maxErrorMessageBytes keeps a message that quotes a client's text within a wire string.
const maxErrorMessageBytes = 4096

// codedError is a Kafka error code with a message for the client.
type codedError struct {
	Code    *kerr.Error
	Message string
}

// Errorf returns a *codedError with the given code.
func Errorf(code *kerr.Error, format string, args ...any) error {
	return &codedError{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *codedError) Error() string { return e.Code.Message + ": " + e.Message }

func (e *codedError) Unwrap() error { return e.Code }

// ErrorCode returns the wire code for err: 0 for nil, REQUEST_TIMED_OUT for an
// ended context, and UNKNOWN_SERVER_ERROR for an error that carries no code.
func ErrorCode(err error) int16 {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Code
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return kerr.RequestTimedOut.Code
	}
	return kerr.UnknownServerError.Code
}

// ErrorMessage returns the wire message for err, or nil for nil.
func ErrorMessage(err error) *string {
	if err == nil {
		return nil
	}
	var message string
	if described, ok := errors.AsType[*codedError](err); ok {
		message = described.Message
	} else if code, ok := errors.AsType[*kerr.Error](err); ok {
		message = code.Description
	} else {
		message = err.Error()
	}
	if len(message) > maxErrorMessageBytes {
		message = strings.ToValidUTF8(message[:maxErrorMessageBytes], "")
	}
	return &message
}
