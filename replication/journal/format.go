package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/storage"
)

// A file is one header block followed by frames. A frame is one write and one
// sync, padded to whole blocks so that no later write touches a synced sector.
//
//	header: magic(4) version(4) sequence(8) firstIndex(8) salt(8) previousEnd(8) crc(4)
//	frame:  salt(8) firstIndex(8) entries(4) bodyBytes(4) bodyCRC(4) crc(4) body
//	entry:  term(8) type(1) dataBytes(4) data
//
// The salt is random for each use of a file. Neither the old frames in a
// recycled file nor the bytes of a user's record can pass for a frame.
const (
	fileMagic     = "SLJN"
	formatVersion = 1

	fileHeaderBytes  = 44
	frameHeaderBytes = 32
	entryHeaderBytes = 13

	pieceBytes = 64 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// sealed reports whether header ends in the checksum of the rest of it.
func sealed(header []byte) bool {
	end := len(header) - 4
	return binary.BigEndian.Uint32(header[end:]) == checksum(header[:end])
}

func seal(header []byte) []byte { return binary.BigEndian.AppendUint32(header, checksum(header)) }

func wholeBlocks(bytes int) int {
	return (bytes + storage.BlockSize - 1) / storage.BlockSize * storage.BlockSize
}

type fileHeader struct {
	sequence, firstIndex, salt uint64
	// previousEnd is where the frames of the file before end. Indexes alone cannot show that its
	// last frame is lost, when that frame replaced entries.
	previousEnd uint64
}

func (h fileHeader) encode(block []byte) {
	encoded := binary.BigEndian.AppendUint32(append(block[:0], fileMagic...), formatVersion)
	for _, field := range []uint64{h.sequence, h.firstIndex, h.salt, h.previousEnd} {
		encoded = binary.BigEndian.AppendUint64(encoded, field)
	}
	seal(encoded)
}

func decodeFileHeader(block []byte) (fileHeader, error) {
	if len(block) < fileHeaderBytes || string(block[:4]) != fileMagic {
		return fileHeader{}, fmt.Errorf("%w: it has no journal header", storage.ErrCorrupt)
	}
	// A checksum that fits this release's version shows a flipped bit in the number.
	if version := binary.BigEndian.Uint32(block[4:]); version > formatVersion && !sealedWith(block, 4, binary.BigEndian.AppendUint32(nil, formatVersion)) {
		return fileHeader{}, fmt.Errorf("%w: version %d, and this release reads up to %d", storage.ErrNewerFormat, version, formatVersion)
	}
	if !sealed(block[:fileHeaderBytes]) {
		return fileHeader{}, fmt.Errorf("%w: its header fails its checksum", storage.ErrCorrupt)
	}
	field := func(at int) uint64 { return binary.BigEndian.Uint64(block[at:]) }
	return fileHeader{field(8), field(16), field(24), field(32)}, nil
}

// sealedWith reports whether a file's header would pass its checksum with other bytes at one place.
func sealedWith(block []byte, at int, field []byte) bool {
	header := slices.Clone(block[:fileHeaderBytes])
	copy(header[at:], field)
	return sealed(header)
}

func frameBytes(logs []*raft.Log) int {
	size := frameHeaderBytes
	for _, entry := range logs {
		size += entryHeaderBytes + len(entry.Data)
	}
	return wholeBlocks(size)
}

// encodeFrame fills frame, which has frameBytes(logs) bytes. As it goes, it tells filled
// how far all but the header is final. Each piece is summed while the processor's cache has it.
func encodeFrame(frame []byte, salt uint64, logs []*raft.Log, filled func(end int)) {
	body, sum := frame[frameHeaderBytes:frameHeaderBytes], uint32(0)
	add := func(end []byte) {
		sum, body = crc32.Update(sum, castagnoli, end[len(body):]), end
		filled(frameHeaderBytes + len(body))
	}
	for _, entry := range logs {
		add(binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint64(body, entry.Term), byte(entry.Type)), uint32(len(entry.Data))))
		for piece := range slices.Chunk(entry.Data, pieceBytes) {
			add(append(body, piece...))
		}
	}
	clear(frame[frameHeaderBytes+len(body):])
	header := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(frame[:0], salt), logs[0].Index)
	for _, field := range []uint32{uint32(len(logs)), uint32(len(body)), sum} {
		header = binary.BigEndian.AppendUint32(header, field)
	}
	seal(header)
}

// frameSize returns the size of the frame whose header opens block, or false when none does.
func frameSize(block []byte, salt uint64) (int, bool) {
	if len(block) < frameHeaderBytes || binary.BigEndian.Uint64(block) != salt || !sealed(block[:frameHeaderBytes]) {
		return 0, false
	}
	return wholeBlocks(frameHeaderBytes + int(binary.BigEndian.Uint32(block[20:]))), true
}

// decodeFrame returns the entries of a frame, which share its memory, or false when it is not whole.
func decodeFrame(frame []byte, salt uint64) ([]raft.Log, bool) {
	if size, ok := frameSize(frame, salt); !ok || size > len(frame) {
		return nil, false
	}
	index, count := binary.BigEndian.Uint64(frame[8:]), binary.BigEndian.Uint32(frame[16:])
	body := frame[frameHeaderBytes:][:binary.BigEndian.Uint32(frame[20:])]
	if checksum(body) != binary.BigEndian.Uint32(frame[24:]) {
		return nil, false
	}
	var logs []raft.Log
	for ; len(body) >= entryHeaderBytes; index++ {
		end := entryHeaderBytes + int(binary.BigEndian.Uint32(body[9:]))
		if end > len(body) {
			return nil, false
		}
		logs = append(logs, raft.Log{Index: index, Term: binary.BigEndian.Uint64(body), Type: raft.LogType(body[8]), Data: body[entryHeaderBytes:end:end]})
		body = body[end:]
	}
	return logs, len(body) == 0 && count > 0 && len(logs) == int(count) && logs[0].Index > 0
}
