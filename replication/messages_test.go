package replication

import (
	"bytes"
	"testing"

	"github.com/hashicorp/raft"
)

func FuzzDecodeAppend(f *testing.F) {
	f.Add(bytes.Join(encodeAppend(&raft.AppendEntriesRequest{Term: 3}), nil))
	f.Add(bytes.Join(encodeAppend(&raft.AppendEntriesRequest{
		Term: 3, PrevLogEntry: 7, PrevLogTerm: 2, LeaderCommitIndex: 6,
		Entries: []*raft.Log{{Term: 3, Type: raft.LogNoop}, {Term: 3, Data: []byte("entry")}},
	}), nil))
	f.Fuzz(func(t *testing.T, payload []byte) {
		request, err := decodeAppend(payload)
		if err == nil && !bytes.Equal(bytes.Join(encodeAppend(request), nil), payload) {
			t.Fatalf("%+v does not encode as it came", request)
		}
	})
}
