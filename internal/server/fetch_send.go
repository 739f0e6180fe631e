package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
)

// maxCopiedRangeBytes is the size up to which copying batches into the
// reply costs less than the two system calls that sendfile adds.
const maxCopiedRangeBytes = 32 << 10

// sendFetch sends a response with the batches of reports, one report to each of its partitions.
func (o *output) sendFetch(correlationID int32, response *kmsg.FetchResponse, reports []fetchReport) error {
	gaps := make([]protocol.Gap, len(reports))
	held := int64(len(reports)) * bytesPerEntry
	for i := range reports {
		gaps[i].Size = reports[i].batches.Len()
		held += int64(reports[i].batches.CopiedBytes())
	}
	o.memory.Add(held)
	defer o.memory.Add(-held)
	frame := protocol.NewBuffer(0)
	defer frame.Release()
	frame.Bytes = protocol.AppendFetchResponse(frame.Bytes, correlationID, response, gaps)

	sent := 0
	for i, gap := range gaps {
		if gap.Size == 0 {
			continue
		}
		o.append(frame.Bytes[sent:gap.At])
		sent = gap.At
		if err := o.appendBatches(reports[i].batches); err != nil {
			return err
		}
	}
	o.append(frame.Bytes[sent:])
	return o.flush()
}

func (o *output) append(bytes []byte) {
	buffer := o.reserve(len(bytes))
	buffer.Bytes = append(buffer.Bytes, bytes...)
}

func (o *output) appendBatches(batches log.Range) (err error) {
	if batches.Len() > maxCopiedRangeBytes || o.memory.Strained() {
		// The flush also renews the write deadline.
		if err := o.flush(); err != nil {
			return err
		}
		o.memory.Stall()
		defer o.memory.Resume(batches.Len())
		return batches.SendTo(o.socket)
	}
	buffer := o.reserve(batches.Len())
	if buffer.Bytes, err = batches.AppendTo(buffer.Bytes); err == nil && o.isFull() {
		return o.flush()
	}
	return err
}
