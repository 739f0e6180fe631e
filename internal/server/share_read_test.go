package server

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/share"
)

func TestARedeliveryHoldsNoMemoryForTheRecordsAroundIt(t *testing.T) {
	const count, released = 100, 3
	var buffer []byte
	for offset := range uint64(count) {
		batch := protocol.NewBatch([]protocol.Record{{Value: make([]byte, 1000)}})
		binary.BigEndian.PutUint64(batch, offset)
		buffer = append(buffer, batch...)
	}
	batches, err := deliverable(buffer, 0, count, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := bytes.Clone(batches[released])
	got := keepAcquired(buffer, batches, []share.Run{{First: released, Last: released}})
	if !bytes.Equal(got, want) || cap(got) > 2*len(want) {
		t.Errorf("got %d bytes that hold on to %d, want the %d of batch %d", len(got), cap(got), len(want), released)
	}
}
