package peer

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
)

// A connection carries one request and its answer at a time. Each is a frame:
//
//	version(1) method(1) shard(8) payloadBytes(4) payload
//
// The first request is a greeting. In an answer, method says whether it is an error.
const (
	protocolVersion  = 1
	frameHeaderBytes = 14

	// MaxPayloadBytes bounds a frame between the members of a cluster.
	MaxPayloadBytes = 512 << 20
	// maxGuestBytes bounds a frame from anyone else.
	maxGuestBytes = 64 << 10
)

// Method says what a request asks for.
type Method uint8

// The numbers are part of the protocol.
const (
	methodGreet Method = iota
	// Join asks a member to register the caller. It alone is open to a broker of no cluster.
	Join
	Heartbeat
	AppendEntries
	RequestVote
	RequestPreVote
	TimeoutNow
	CatchUp
	ExportCheckpoint
	ReadCheckpoint
	SyncMetadata
	ProposeMetadata
	ExportPartition
	ReadPartition
	ListArrivals
	ElectPreferred
	DescribeShard
	VerifyTransactions
	WriteMarkers
	ShareState
	PartitionBounds
	MeasureLag
	BlameFile
	SchemaRegistry
	ServeGuest
	DescribeWorkers

	answerOK    Method = 254
	answerError Method = 255
)

type frame struct {
	method  Method
	shard   uint64
	payload []byte
}

func readFrame(r io.Reader, maxBytes int) (frame, error) {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	if header[0] != protocolVersion {
		return frame{}, fmt.Errorf("it does not speak version %d of the peer protocol: is this the address of a peer port?", protocolVersion)
	}
	size := binary.BigEndian.Uint32(header[10:])
	if int64(size) > int64(maxBytes) {
		return frame{}, fmt.Errorf("a peer frame of %d bytes is over the limit of %d", size, maxBytes)
	}
	read := frame{method: Method(header[1]), shard: binary.BigEndian.Uint64(header[2:]), payload: make([]byte, size)}
	_, err := io.ReadFull(r, read.payload)
	return read, err
}

type connection struct {
	net.Conn
	reader  *bufio.Reader
	secured *bufio.Writer // nil without TLS; it makes one record of a frame's small parts
	remote  Greeting
	marks   uint64 // the length of the history that this end greeted with
}

func newConnection(socket net.Conn) *connection {
	return &connection{Conn: socket, reader: bufio.NewReader(socket)}
}

func (c *connection) write(method Method, shard uint64, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	header := binary.BigEndian.AppendUint64(append(make([]byte, 0, frameHeaderBytes), protocolVersion, byte(method)), shard)
	buffers := append(net.Buffers{binary.BigEndian.AppendUint32(header, uint32(size))}, parts...)
	if c.secured != nil {
		_, _ = buffers.WriteTo(c.secured) // Flush reports it.
		return c.secured.Flush()
	}
	_, err := buffers.WriteTo(c.Conn)
	return err
}
