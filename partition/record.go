package partition

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/storage"
)

// formatVersion opens every entry and every stored record of this package.
const formatVersion = 1

// record is a partition's whole state apart from the bytes of its files.
type record struct {
	id         ID
	generation uint64
	epochBase  int32
	arriving   bool
	sealedBy   uint64
	log        log.State
	epochs     epochs
	producers  producers
}

// folderName is unique to a stay of a partition in a shard, so that
// removing the files of an earlier stay never touches those of a later one.
func folderName(id ID, generation uint64) string { return fmt.Sprintf("%s.%d", id, generation) }

// encode must run on the apply goroutine or under p.mu.
func (p *Partition) encode(state log.State) []byte {
	dst := appendID([]byte{formatVersion}, p.id)
	dst = kbin.AppendInt64(dst, int64(p.generation))
	dst = kbin.AppendBool(kbin.AppendInt32(dst, p.epochBase), p.arriving)
	dst = kbin.AppendInt64(dst, int64(p.sealedBy))
	dst = state.AppendTo(dst)
	dst = kbin.AppendArrayLen(dst, len(p.epochs))
	for _, start := range p.epochs {
		dst = kbin.AppendVarlong(kbin.AppendVarint(dst, start.epoch), start.offset)
	}
	dst = kbin.AppendArrayLen(dst, len(p.producers))
	for _, id := range slices.Sorted(maps.Keys(p.producers)) {
		known := p.producers[id]
		dst = kbin.AppendVarlong(kbin.AppendInt16(kbin.AppendVarlong(dst, id), known.epoch), known.writtenMs)
		dst = kbin.AppendVarlong(kbin.AppendVarlong(dst, known.lastTimestamp), known.transactionStart)
		dst = kbin.AppendVarlong(kbin.AppendVarint(kbin.AppendVarlong(dst, known.marker.end), known.marker.coordinatorEpoch), known.marker.serial)
		dst = kbin.AppendVarlong(dst, known.abortedEnd)
		dst = kbin.AppendInt8(dst, int8(len(known.recent)))
		for _, written := range known.recent {
			dst = kbin.AppendVarint(kbin.AppendVarint(dst, written.firstSequence), written.lastSequence)
			dst = kbin.AppendVarlong(kbin.AppendVarlong(dst, written.baseOffset), written.maxTimestamp)
		}
	}
	return dst
}

func decodeRecord(encoded []byte) (record, error) {
	r, err := openVersioned(encoded, "a partition's state")
	if err != nil {
		return record{}, err
	}
	decoded := record{
		id: readID(r), generation: uint64(r.Int64()), epochBase: r.Int32(), arriving: r.Bool(), sealedBy: uint64(r.Int64()),
		log: log.ReadState(r),
	}
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		decoded.epochs = append(decoded.epochs, epochStart{r.Varint(), r.Varlong()})
	}
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		id, known := r.Varlong(), &producer{
			epoch: r.Int16(), writtenMs: r.Varlong(), lastTimestamp: r.Varlong(),
			transactionStart: r.Varlong(), marker: lastMarker{r.Varlong(), r.Varint(), r.Varlong()}, abortedEnd: r.Varlong(),
		}
		for batches := r.Int8(); batches > 0; batches-- {
			known.recent = append(known.recent, writtenBatch{r.Varint(), r.Varint(), r.Varlong(), r.Varlong()})
		}
		if len(known.recent) > rememberedBatches {
			return record{}, fmt.Errorf("%w: producer %d has %d batches", storage.ErrCorrupt, id, len(known.recent))
		}
		decoded.producers.put(id, known)
	}
	return decoded, finish(r, "a partition's state")
}

func openVersioned(encoded []byte, what string) (*kbin.Reader, error) {
	switch {
	case len(encoded) == 0 || encoded[0] == 0:
		return nil, fmt.Errorf("%w: %s has no format version", storage.ErrCorrupt, what)
	case encoded[0] > formatVersion:
		return nil, fmt.Errorf("%s is %w: version %d, and this release reads up to %d", what, storage.ErrNewerFormat, encoded[0], formatVersion)
	}
	return &kbin.Reader{Src: encoded[1:]}, nil
}

func finish(r *kbin.Reader, what string) error {
	if !r.Ok() || len(r.Src) > 0 {
		return fmt.Errorf("%w: %s has the wrong length", storage.ErrCorrupt, what)
	}
	return nil
}

func appendID(dst []byte, id ID) []byte {
	return kbin.AppendInt32(kbin.AppendUuid(dst, id.Topic), id.Index)
}

func readID(r *kbin.Reader) ID { return ID{Topic: r.Uuid(), Index: r.Int32()} }
