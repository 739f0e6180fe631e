package protocol

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxControlFrameBytes limits every request but Produce. Such requests are
	// all small fields, which decode to many times their size.
	maxControlFrameBytes = 8 << 20

	readAheadBytes = 8 << 10
	// firstTrustedBytes is the most that a new connection's length prefix alone can reserve.
	firstTrustedBytes = 16 << 10
	lengthPrefixBytes = 4
	// minFrameBytes holds a key, a version, a correlation id and a null client id.
	minFrameBytes = 10
)

// ErrMalformed marks bytes that are not a request within the limits.
var ErrMalformed = errors.New("malformed request")

func malformedf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// A FrameMeter follows frames as they arrive.
type FrameMeter interface {
	// FrameBegins is called at a frame's first byte.
	FrameBegins()
	// FrameEnds is called once it has arrived, or has failed to.
	FrameEnds()
	// FrameGrows is called before a frame of size bytes takes more memory, and may hold that up.
	FrameGrows(capacity, finalCapacity, size int) error
}

type noMeter struct{}

func (noMeter) FrameBegins()                 {}
func (noMeter) FrameEnds()                   {}
func (noMeter) FrameGrows(_, _, _ int) error { return nil }

// FrameReader splits a client's bytes into requests.
type FrameReader struct {
	// Meter may be replaced before the first frame.
	Meter FrameMeter

	source   *bufio.Reader
	maxBytes int
	// trustedBytes follows the largest frame that really arrived, so that memory
	// stays in proportion to the bytes sent and a steady producer's are read in place.
	trustedBytes int
}

// NewFrameReader returns a reader that refuses frames longer than maxBytes.
func NewFrameReader(source io.Reader, maxBytes int) *FrameReader {
	return &FrameReader{Meter: noMeter{}, source: bufio.NewReaderSize(source, readAheadBytes), maxBytes: maxBytes, trustedBytes: firstTrustedBytes}
}

// Next returns the next frame, without its length prefix.
func (r *FrameReader) Next() (*Buffer, error) {
	if err := r.begin(); err != nil {
		return nil, err
	}
	defer r.Meter.FrameEnds()
	size, err := r.nextSize()
	if err != nil {
		return nil, err
	}
	frame, err := r.read(size)
	r.trustedBytes = max(r.trustedBytes, 2*size)
	return frame, err
}

func (r *FrameReader) begin() error {
	_, err := r.source.Peek(1)
	if err == nil {
		r.Meter.FrameBegins()
	}
	return err
}

func (r *FrameReader) read(size int) (*Buffer, error) {
	err := r.announce(min(size, r.trustedBytes), size)
	if err != nil {
		return nil, err
	}
	frame := NewBuffer(min(size, r.trustedBytes))
	for err == nil && len(frame.Bytes) < size {
		err = r.readMore(frame, size)
	}
	if err != nil {
		frame.Release()
		return nil, err
	}
	return frame, nil
}

func (r *FrameReader) announce(wanted, size int) error {
	return r.Meter.FrameGrows(bufferBytes(wanted), bufferBytes(size), size)
}

func (r *FrameReader) readMore(frame *Buffer, size int) error {
	have := len(frame.Bytes)
	if have > 0 {
		if err := r.announce(min(size, 4*have), size); err != nil {
			return err
		}
		frame.Reserve(min(size-have, 3*have))
	}
	frame.Bytes = frame.Bytes[:min(size, cap(frame.Bytes))]
	_, err := io.ReadFull(r.source, frame.Bytes[have:])
	return err
}

func (r *FrameReader) nextSize() (int, error) {
	prefix, err := r.source.Peek(lengthPrefixBytes)
	if err != nil {
		return 0, err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if size < minFrameBytes || size > r.maxBytes {
		return 0, malformedf("a frame of %d bytes is not between %d and socket.request.max.bytes (%d)", size, minFrameBytes, r.maxBytes)
	}
	if prefix, err = r.source.Peek(lengthPrefixBytes + 2); err != nil {
		return 0, err
	}
	key := kmsg.Key(binary.BigEndian.Uint16(prefix[lengthPrefixBytes:]))
	if key != kmsg.Produce && size > maxControlFrameBytes {
		return 0, malformedf("a frame of %d bytes for API %d is over the limit of %d", size, key, maxControlFrameBytes)
	}
	_, err = r.source.Discard(lengthPrefixBytes)
	return size, err
}

// AwaitError reads ahead, losing nothing, until the source fails. It returns
// nil if it runs out of room first.
func (r *FrameReader) AwaitError() error {
	_, err := r.source.Peek(readAheadBytes)
	return err
}

// HasUnread reports whether bytes have been read ahead.
func (r *FrameReader) HasUnread() bool { return r.source.Buffered() > 0 }

// beginResponse appends the start of a response frame, whose length endResponse fills in.
func beginResponse(dst []byte, correlationID int32, response kmsg.Response) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, 0, 0, 0, 0), uint32(correlationID))
	// ApiVersions keeps the oldest header, so that any client can read its error.
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		dst = append(dst, 0)
	}
	return dst
}

// endResponse sets the length of a frame of which heldBackBytes are sent from elsewhere.
func endResponse(frame []byte, heldBackBytes int) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthPrefixBytes+heldBackBytes))
}

// AppendResponse appends a whole response frame.
func AppendResponse(dst []byte, correlationID int32, response kmsg.Response) []byte {
	start := len(dst)
	dst = response.AppendTo(beginResponse(dst, correlationID, response))
	endResponse(dst[start:], 0)
	return dst
}
