package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const clientID = "wire-test"

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

// conn is a bare connection: it neither negotiates versions nor retries.
type conn struct {
	socket *net.TCPConn
	reader *bufio.Reader
	lastID int32
}

func connect(t *testing.T, addr string) *conn {
	t.Helper()
	socket, err := net.DialTimeout("tcp", addr, patience)
	must(t, err)
	return &conn{socket: socket.(*net.TCPConn), reader: bufio.NewReader(socket)}
}

// dial opens a connection that lasts as long as the test.
func dial(t *testing.T, addr string) *conn {
	t.Helper()
	c := connect(t, addr)
	t.Cleanup(c.close)
	return c
}

func (c *conn) close() { _ = c.socket.Close() }

// frame encodes a request under the connection's next correlation id.
func (c *conn) frame(request kmsg.Request) []byte {
	c.lastID++
	return formatter.AppendRequest(nil, request, c.lastID)
}

// resized corrects the length in front of a frame that was edited.
func resized(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func (c *conn) write(t *testing.T, data []byte) {
	t.Helper()
	must(t, c.socket.SetWriteDeadline(time.Now().Add(patience)))
	_, err := c.socket.Write(data)
	must(t, err)
}

// pending is a request whose answer, of type R, has not been read yet.
type pending[R kmsg.Response] struct {
	conn    *conn
	request kmsg.Request
	id      int32
}

func send[R kmsg.Response](t *testing.T, c *conn, request kmsg.Request) pending[R] {
	t.Helper()
	return sendEdited[R](t, c, request, func(frame []byte) []byte { return frame })
}

func sendEdited[R kmsg.Response](t *testing.T, c *conn, request kmsg.Request, edit func([]byte) []byte) pending[R] {
	t.Helper()
	c.write(t, resized(edit(c.frame(request))))
	return pending[R]{c, request, c.lastID}
}

// await reads the answer, and checks that it holds exactly what its version has.
func (p pending[R]) await(t *testing.T) R {
	t.Helper()
	name := kmsg.NameForKey(p.request.Key())
	body, err := p.conn.readFrame()
	if err != nil {
		t.Fatalf("%s v%d got no answer: %v", name, p.request.GetVersion(), err)
	}
	if id := int32(binary.BigEndian.Uint32(body)); id != p.id {
		t.Fatalf("%s: got correlation id %d, want %d", name, id, p.id)
	}
	body = body[4:]
	response := p.request.ResponseKind()
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		var ok bool
		if body, ok = bytes.CutPrefix(body, []byte{0}); !ok {
			t.Fatalf("%s: the response header lacks its empty list of tags", name)
		}
	}
	if err := response.ReadFrom(body); err != nil {
		t.Fatalf("%s v%d: decode the answer: %v", name, response.GetVersion(), err)
	}
	if again := response.AppendTo(nil); !bytes.Equal(again, body) {
		t.Fatalf("%s v%d: the answer has stray bytes or a null that is not allowed:\n got %.400x\nwant %.400x",
			name, response.GetVersion(), body, again)
	}
	return response.(R)
}

func (c *conn) readFrame() ([]byte, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c.reader, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size < 4 || size > 256<<20 {
		return nil, errors.New("the frame has an impossible length")
	}
	body := make([]byte, size)
	_, err := io.ReadFull(c.reader, body)
	return body, err
}

func (c *conn) peek(t *testing.T, wait time.Duration) error {
	t.Helper()
	must(t, c.socket.SetReadDeadline(time.Now().Add(wait)))
	_, err := c.reader.Peek(1)
	return err
}

// wantHeld checks that the broker keeps the connection open and says nothing yet.
func (c *conn) wantHeld(t *testing.T) {
	t.Helper()
	if err := c.peek(t, glance); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the broker should wait, but it answered or closed (read error: %v)", err)
	}
}

// wantClosed checks that the broker closes the connection without a word.
func (c *conn) wantClosed(t *testing.T) {
	t.Helper()
	switch err := c.peek(t, patience); {
	case err == nil:
		body, _ := c.readFrame()
		t.Fatalf("the broker should close the connection, but it answered %.200x", body)
	case !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET):
		t.Fatalf("the broker should close the connection: %v", err)
	}
}

var idle = struct {
	sync.Mutex
	conns map[string][]*conn
}{conns: map[string][]*conn{}}

// call sends one request and returns its answer, on a connection that nothing
// else is using meanwhile.
func call[R kmsg.Response](t *testing.T, addr string, request kmsg.Request) R {
	t.Helper()
	c := takeIdle(addr)
	if c == nil {
		c = connect(t, addr)
	}
	response := send[R](t, c, request).await(t)
	idle.Lock()
	defer idle.Unlock()
	idle.conns[addr] = append(idle.conns[addr], c)
	return response
}

func takeIdle(addr string) *conn {
	idle.Lock()
	defer idle.Unlock()
	conns := idle.conns[addr]
	if len(conns) == 0 {
		return nil
	}
	idle.conns[addr] = conns[1:]
	return conns[0]
}
