package login

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"syscall"

	"golang.org/x/time/rate"
)

// Anyone who can reach a port can be refused, so that must not fill the disk.
const refusalsPerSecond, refusalBurst = 10, 100

// Refusals logs refused logins.
type Refusals struct {
	logger  *slog.Logger
	limiter *rate.Limiter
	skipped atomic.Int64
	total   atomic.Int64
}

// NewRefusals returns a log of refused logins.
func NewRefusals(logger *slog.Logger) *Refusals {
	return &Refusals{logger: logger, limiter: rate.NewLimiter(refusalsPerSecond, refusalBurst)}
}

// An Attempt is what is known about a login. Mechanism and User may be empty.
type Attempt struct{ Listener, Client, Mechanism, User string }

// Total counts the refusals, logged or not.
func (r *Refusals) Total() int64 { return r.total.Load() }

// Log records one refusal.
func (r *Refusals) Log(attempt Attempt, reason error) {
	r.total.Add(1)
	if !r.limiter.Allow() {
		r.skipped.Add(1)
		return
	}
	fields := []any{"listener", attempt.Listener, "client", attempt.Client}
	if attempt.Mechanism != "" {
		fields = append(fields, "mechanism", fmt.Sprintf("%.40s", attempt.Mechanism))
	}
	if attempt.User != "" {
		fields = append(fields, "user", fmt.Sprintf("%.200s", attempt.User))
	}
	fields = append(fields, "reason", fmt.Sprintf("%.500s", reason))
	if skipped := r.skipped.Swap(0); skipped > 0 {
		fields = append(fields, "unlogged", skipped)
	}
	r.logger.Warn("refused a login", fields...)
}

// IsHangUp reports whether a handshake ended only because one side left, as a probe of the port does.
func IsHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
