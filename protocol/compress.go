package protocol

import (
	"bytes"
	"encoding/binary"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	snappyBlockBytes       = 32 << 10
	zstdEncoderWindowBytes = 1 << 20
)

// codecsByName holds the values of compression.type that fix a codec.
var codecsByName = map[string]Codec{"uncompressed": Uncompressed, "gzip": Gzip, "snappy": Snappy, "lz4": LZ4, "zstd": Zstd}

// String is the codec's name in compression.type.
func (c Codec) String() string {
	for name, codec := range codecsByName {
		if codec == c {
			return name
		}
	}
	return "unknown"
}

// An encoder is a streaming compressor that can be used again.
type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

var (
	encoders     [Zstd + 1]sync.Pool
	encoderSlots = make(chan struct{}, 2*runtime.GOMAXPROCS(0))
)

func newEncoder(codec Codec) (encoder, error) {
	switch codec {
	case Gzip:
		return gzip.NewWriter(nil), nil
	case LZ4:
		writer := lz4.NewWriter(nil)
		return writer, writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	}
	return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdEncoderWindowBytes), zstd.WithEncoderCRC(false))
}

// appendCompressed appends plain in the form that Java's producer would give it.
func appendCompressed(dst, plain []byte, codec Codec) ([]byte, error) {
	switch codec {
	case Uncompressed:
		return append(dst, plain...), nil
	case Snappy:
		return appendFramedSnappy(dst, plain), nil
	}
	encoderSlots <- struct{}{}
	defer func() { <-encoderSlots }()
	writer, ok := encoders[codec].Get().(encoder)
	if !ok {
		var err error
		if writer, err = newEncoder(codec); err != nil {
			return nil, err
		}
	}
	out := bytes.NewBuffer(dst)
	writer.Reset(out)
	if _, err := writer.Write(plain); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	encoders[codec].Put(writer)
	return out.Bytes(), nil
}

func appendFramedSnappy(dst, plain []byte) []byte {
	dst = append(dst, snappyHeader...)
	scratch := NewBuffer(snappy.MaxEncodedLen(snappyBlockBytes))
	defer scratch.Release()
	for chunk := range slices.Chunk(plain, snappyBlockBytes) {
		block := snappy.Encode(scratch.Bytes[:cap(scratch.Bytes)], chunk)
		dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(block))), block...)
	}
	return dst
}
