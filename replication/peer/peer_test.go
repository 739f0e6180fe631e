package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var ours = Membership{ClusterID: "ours"}

var check = expect.NoError

type testPeer struct {
	*Network
	id      Identity
	address string
	stop    func()
}

// startPeer echoes Heartbeat and Join requests.
func startPeer(t *testing.T, disk *crashfs.FS, node int32, membership Membership) testPeer {
	folder, err := storage.OpenFolder(disk, "/data", slog.New(slog.DiscardHandler))
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := testPeer{id: Identity{node, "a"}, address: listener.Addr().String()}
	p.Network, err = Listen(listener, nil, p.address, p.id, membership, folder.Table("peer"))
	check(t, err)
	for _, method := range []Method{Heartbeat, Join} {
		p.Handle(method, func(_ context.Context, _ Identity, _ uint64, payload []byte) ([]byte, error) { return payload, nil })
	}
	stopped := false
	p.stop = func() {
		if !stopped {
			stopped = true
			p.Close()
			check(t, folder.Close())
		}
	}
	t.Cleanup(p.stop)
	return p
}

func (p testPeer) call(t *testing.T, at testPeer, to Identity) error {
	p.SetAddress(to.Node, at.address, fromGreeting)
	answer, err := p.Call(t.Context(), to, Heartbeat, 0, []byte("he"), []byte("llo"))
	if err == nil && string(answer) != "hello" {
		t.Fatalf("the answer is %q", answer)
	}
	return err
}

func wantRefusal(t *testing.T, err error, want Reason) {
	t.Helper()
	if refusal := new(Refusal); !errors.As(err, &refusal) || refusal.Reason != want {
		t.Fatalf("got %v, want a refusal for %s", err, want)
	}
}

func TestOnlyTheNamedBrokerOfTheSameClusterAnswers(t *testing.T) {
	server := startPeer(t, crashfs.New(), 1, Membership{ClusterID: "ours", Recoveries: 1})
	member := startPeer(t, crashfs.New(), 2, server.greeting(nil).Membership)
	check(t, member.call(t, server, server.id))
	wantRefusal(t, member.call(t, server, Identity{1, "wiped"}), WrongRecipient)
	wantRefusal(t, startPeer(t, crashfs.New(), 3, Membership{ClusterID: "theirs"}).call(t, server, server.id), OtherCluster)
	wantRefusal(t, startPeer(t, crashfs.New(), 4, ours).call(t, server, server.id), Superseded)

	guest := startPeer(t, crashfs.New(), 5, Membership{})
	if guest.call(t, server, server.id) == nil {
		t.Fatal("a broker of no cluster was served")
	}
	_, err := guest.AskToJoin(t.Context(), server.address, "me")
	check(t, err)
}

func TestACopyFromBeforeTheLastMarkIsRefusedHoweverOftenItStarts(t *testing.T) {
	serverDisk, disk := crashfs.New(), crashfs.New()
	server, original := startPeer(t, serverDisk, 1, ours), startPeer(t, disk, 2, ours)
	copied := disk.Clone()
	check(t, original.Mark())
	check(t, original.call(t, server, server.id))
	original.stop()
	server.stop()

	server = startPeer(t, serverDisk, 1, ours)
	for range 3 {
		restored := startPeer(t, copied, 2, ours)
		wantRefusal(t, restored.call(t, server, server.id), RestoredCopy)
		restored.stop()
	}
	check(t, startPeer(t, disk, 2, ours).call(t, server, server.id))
}

func TestBadFirstFramesEndTheConnection(t *testing.T) {
	server := startPeer(t, crashfs.New(), 1, ours)
	zeros := strings.Repeat("\x00", 9)
	for name, sent := range map[string]string{
		"a newer version": "\x02" + zeros + "\x00\x00\x00\x02{}",
		"too large":       "\x01" + zeros + "\x7f\x00\x00\x00",
		"not a greeting":  "\x01" + zeros + "\x00\x00\x00\x02[]",
	} {
		socket, err := net.Dial("tcp", server.address)
		check(t, err)
		_, err = socket.Write([]byte(sent))
		check(t, errors.Join(err, socket.SetReadDeadline(time.Now().Add(30*time.Second))))
		if n, err := socket.Read(make([]byte, 1)); n > 0 || !errors.Is(err, io.EOF) {
			t.Errorf("%s: read %d bytes and %v", name, n, err)
		}
		check(t, socket.Close())
	}
}

func FuzzGreetingFrame(f *testing.F) {
	greeting := `{"node":1,"history":{"count":2,"marks":["b","a"]}}`
	f.Add(append([]byte{protocolVersion, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, byte(len(greeting))}, greeting...))
	f.Fuzz(func(t *testing.T, data []byte) {
		read, err := readFrame(bytes.NewReader(data), maxGuestBytes)
		if err != nil {
			return
		}
		if !bytes.HasPrefix(data[frameHeaderBytes:], read.payload) {
			t.Fatal("the payload is not what followed the header")
		}
		var remote Greeting
		if json.Unmarshal(read.payload, &remote) == nil && !remote.History.continues(remote.History) {
			t.Fatalf("%+v does not continue itself", remote.History)
		}
	})
}
