package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"sync"
	"weak"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Codec is a compression format, numbered as in a batch's attributes.
type Codec int8

// The codecs that Kafka defines.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// maxInflatedBytes is the most that the records of one compressed batch may inflate to.
const maxInflatedBytes = 64 << 20

const (
	ordinaryInflatedBytes = 4 << 20
	firstInflatedBytes    = 256 << 10
	// maxZstdWindowBytes is what level 22 declares. The output serves as the window, so none is allocated.
	maxZstdWindowBytes = 128 << 20
)

// ErrInflatesTooFar is the answer to a batch that passes maxInflatedBytes.
var ErrInflatesTooFar = Errorf(kerr.MessageTooLarge, "The record batch inflates to more than %d bytes.", maxInflatedBytes)

var errNoRoom = errors.New("the output does not fit")

// Memory for inflating is bounded in two lanes. A batch that outgrows the ordinary one starts
// again in the large one, so that decompression bombs queue behind each other and nothing else.
var (
	ordinarySlots     = make(chan struct{}, 2*runtime.GOMAXPROCS(0))
	ordinaryInflaters = sync.Pool{New: func() any { return &inflater{output: make([]byte, firstInflatedBytes)} }}

	largeSlot sync.Mutex
	// largeInflater is weak, where a pool would keep one for each core.
	largeInflater weak.Pointer[inflater]
)

// withPlainRecords lends use the records of b, inflated if need be.
func (b Batch) withPlainRecords(use func(plain []byte) error) error {
	stored := b[BatchHeaderSize:b.Size()]
	if b.Codec() == Uncompressed {
		return use(stored)
	}
	if err := inflateOrdinary(b.Codec(), stored, use); !errors.Is(err, errNoRoom) {
		return err
	}
	if err := inflateLarge(b.Codec(), stored, use); !errors.Is(err, errNoRoom) {
		return err
	}
	return ErrInflatesTooFar
}

func inflateOrdinary(codec Codec, compressed []byte, use func([]byte) error) error {
	ordinarySlots <- struct{}{}
	defer func() { <-ordinarySlots }()
	f := ordinaryInflaters.Get().(*inflater)
	defer ordinaryInflaters.Put(f)
	for {
		if err := f.lend(codec, compressed, use); !errors.Is(err, errNoRoom) || len(f.output) >= ordinaryInflatedBytes {
			return err
		}
		f.output = make([]byte, 4*len(f.output))
	}
}

func inflateLarge(codec Codec, compressed []byte, use func([]byte) error) error {
	largeSlot.Lock()
	defer largeSlot.Unlock()
	f := largeInflater.Value()
	if f == nil {
		f = &inflater{output: make([]byte, maxInflatedBytes)}
		largeInflater = weak.Make(f)
	}
	return f.lend(codec, compressed, use)
}

// An inflater is an output buffer and the decoders that have been needed so far.
type inflater struct {
	output []byte
	input  bytes.Reader
	gzip   gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

func (f *inflater) lend(codec Codec, compressed []byte, use func([]byte) error) error {
	plain, err := f.inflate(codec, compressed)
	switch {
	case errors.Is(err, errNoRoom):
		return err
	case err != nil:
		return Errorf(kerr.InvalidRecord, "The record batch cannot be decompressed: %v.", err)
	}
	return use(plain)
}

// inflate returns a prefix of f.output, or errNoRoom.
func (f *inflater) inflate(codec Codec, compressed []byte) ([]byte, error) {
	f.input.Reset(compressed)
	defer f.input.Reset(nil)
	switch codec {
	case Gzip:
		if err := f.gzip.Reset(&f.input); err != nil {
			return nil, err
		}
		return f.drain(&f.gzip)
	case Snappy:
		return f.inflateSnappy(compressed)
	case LZ4:
		return f.inflateLZ4(compressed)
	case Zstd:
		return f.inflateZstd(compressed)
	}
	return nil, errors.New("unknown codec")
}

func (f *inflater) drain(decoder io.Reader) ([]byte, error) {
	var excess [1]byte
	for size := 0; size <= len(f.output); {
		room := f.output[size:]
		if len(room) == 0 {
			room = excess[:]
		}
		n, err := decoder.Read(room)
		size += n
		if err == io.EOF && size <= len(f.output) {
			return f.output[:size], nil
		}
		if err != nil && err != io.EOF {
			return nil, err
		}
	}
	return nil, errNoRoom
}

func (f *inflater) inflateLZ4(compressed []byte) ([]byte, error) {
	if !isPlainLZ4Frame(compressed) {
		return nil, errors.New("not one lz4 frame of independent blocks")
	}
	if f.lz4 == nil {
		f.lz4 = lz4.NewReader(nil)
	}
	f.lz4.Reset(&f.input)
	return f.drain(f.lz4)
}

// isPlainLZ4Frame reports whether frame is what Java's consumer can read. Our
// decoder also takes legacy frames, dependent blocks and several frames in a row.
func isPlainLZ4Frame(frame []byte) bool {
	const (
		magic               = "\x04\x22\x4d\x18"
		shortestHeader      = 7
		independentFlag     = 0x20
		blockChecksumFlag   = 0x10
		contentSizeFlag     = 0x08
		contentChecksumFlag = 0x04
		storedBlockBit      = 1 << 31
	)
	if len(frame) < shortestHeader || string(frame[:len(magic)]) != magic || frame[len(magic)]&independentFlag == 0 {
		return false
	}
	optional := func(flag byte, size int) int {
		if frame[len(magic)]&flag == 0 {
			return 0
		}
		return size
	}
	for at := shortestHeader + optional(contentSizeFlag, 8); at+4 <= len(frame); {
		size := int(binary.LittleEndian.Uint32(frame[at:]) &^ storedBlockBit)
		if size == 0 {
			return at+4+optional(contentChecksumFlag, 4) == len(frame)
		}
		at += 4 + size + optional(blockChecksumFlag, 4)
	}
	return false
}

func (f *inflater) inflateZstd(compressed []byte) (plain []byte, err error) {
	if f.zstd == nil {
		f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1),
			zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(maxZstdWindowBytes))
		if err != nil {
			return nil, err
		}
	}
	plain, err = f.zstd.DecodeAll(compressed, f.output[:0])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(plain) > len(f.output) {
		return nil, errNoRoom
	}
	return plain, err
}

// Java frames snappy: this magic, two version numbers, then length-prefixed blocks.
const (
	snappyMagic  = "\x82SNAPPY\x00"
	snappyHeader = snappyMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
)

func (f *inflater) inflateSnappy(compressed []byte) ([]byte, error) {
	if len(compressed) < len(snappyHeader) || string(compressed[:len(snappyMagic)]) != snappyMagic {
		return appendSnappyBlock(f.output[:0], compressed)
	}
	plain := f.output[:0]
	for rest := compressed[len(snappyHeader):]; len(rest) > 0; {
		if len(rest) < 4 || uint64(binary.BigEndian.Uint32(rest)) > uint64(len(rest)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(rest))
		var err error
		if plain, err = appendSnappyBlock(plain, rest[4:end]); err != nil {
			return nil, err
		}
		rest = rest[end:]
	}
	return plain, nil
}

// appendSnappyBlock stays within the capacity of dst. It is strict because
// the lenient decoder takes extensions that consumers could not read.
func appendSnappyBlock(dst, block []byte) ([]byte, error) {
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if size > cap(dst)-len(dst) {
		return nil, errNoRoom
	}
	_, err = snappy.DecodeStrict(dst[len(dst):len(dst)+size], block)
	return dst[:len(dst)+size], err
}
