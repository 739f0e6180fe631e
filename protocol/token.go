package protocol

import (
	"encoding/binary"
	"errors"
	"io"
)

// NextToken returns the next frame of a client that has not logged in: a request, or a
// bare SASL token, which may be empty. Its memory grows as the bytes arrive.
func (r *FrameReader) NextToken(maxBytes int) ([]byte, error) {
	if err := r.begin(); err != nil {
		return nil, err
	}
	defer r.Meter.FrameEnds()
	var prefix [lengthPrefixBytes]byte
	if _, err := io.ReadFull(r.source, prefix[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[:]))
	if size > int64(maxBytes) {
		// The size stays unsaid: from a confused client, these four bytes may be part of a secret.
		return nil, malformedf("a frame before the login is over sasl.server.max.receive.size (%d), or the client speaks TLS", maxBytes)
	}
	token, err := r.read(int(size))
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, err
	}
	return token.Bytes, nil // It is not released, so no secret goes to the pool.
}

// AppendToken appends a bare SASL token, as follows SaslHandshake v0.
func AppendToken(dst, token []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(token))), token...)
}
