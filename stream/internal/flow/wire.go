package flow

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kgo"
)

// AppendBytes appends data with its length. It tells nil from empty, as Kafka does.
func AppendBytes(dst, data []byte) []byte {
	if data == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(data))+1), data...)
}

// AppendHeaders appends a record's headers.
func AppendHeaders(dst []byte, headers []kgo.RecordHeader) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(headers)))
	for _, header := range headers {
		dst = append(binary.AppendUvarint(dst, uint64(len(header.Key))+1), header.Key...)
		dst = AppendBytes(dst, header.Value)
	}
	return dst
}

// Reader takes apart what the Append functions made. After a fault it returns zeros, and Close reports it.
type Reader struct {
	Data []byte
	bad  bool
}

func (r *Reader) fail() { r.Data, r.bad = nil, true }

// Failed says that a read went wrong.
func (r *Reader) Failed() bool { return r.bad }

// Close returns ErrMalformed if a read went wrong, or bytes are left.
func (r *Reader) Close() error {
	if r.bad || len(r.Data) > 0 {
		return ErrMalformed
	}
	return nil
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.Data) == 0 {
		r.fail()
		return 0
	}
	b := r.Data[0]
	r.Data = r.Data[1:]
	return b
}

// Int reads what binary.AppendVarint wrote.
func (r *Reader) Int() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Uint reads what binary.AppendUvarint wrote.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.Data)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.Data = r.Data[size:]
	return n
}

// Count reads the number of items that follow, each of at least a byte.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Data)) {
		r.fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote, without copying it.
func (r *Reader) Bytes() []byte {
	n := r.Uint()
	if n == 0 {
		return nil
	}
	if n--; n > uint64(len(r.Data)) {
		r.fail()
		return nil
	}
	data := r.Data[:n:n]
	r.Data = r.Data[n:]
	return data
}

// Headers reads what AppendHeaders wrote.
func (r *Reader) Headers() []kgo.RecordHeader {
	var headers []kgo.RecordHeader
	for n := r.Count(); n > 0 && !r.bad; n-- {
		headers = append(headers, kgo.RecordHeader{Key: string(r.Bytes()), Value: r.Bytes()})
	}
	return headers
}

const (
	idleFlag = 1 << iota
	loadingFlag
)

func appendMark(dst []byte, mark Mark) []byte {
	var flags byte
	if mark.Idle {
		flags |= idleFlag
	}
	if mark.Loading {
		flags |= loadingFlag
	}
	return binary.AppendVarint(append(dst, flags), mark.At)
}

func (r *Reader) mark() Mark {
	flags := r.Byte()
	return Mark{At: r.Int(), Idle: flags&idleFlag != 0, Loading: flags&loadingFlag != 0}
}
