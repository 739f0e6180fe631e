package protocol

import (
	"math/bits"
	"sync"
)

const (
	smallestPooledShift = 10
	largestPooledShift  = 27
)

// bufferPools holds buffers by the power of two that their capacity reaches.
var bufferPools [largestPooledShift + 1]sync.Pool

// Buffer is memory on loan from a pool, which the collector empties when it goes unused.
type Buffer struct{ Bytes []byte }

// NewBuffer returns an empty buffer with at least the given capacity.
func NewBuffer(capacity int) *Buffer {
	shift := pooledShift(capacity)
	if shift > largestPooledShift {
		return &Buffer{Bytes: make([]byte, 0, capacity)}
	}
	if buffer, ok := bufferPools[shift].Get().(*Buffer); ok {
		return buffer
	}
	return &Buffer{Bytes: make([]byte, 0, 1<<shift)}
}

func pooledShift(capacity int) int { return bits.Len(uint(max(capacity, 1<<smallestPooledShift) - 1)) }

// bufferBytes is the capacity of a new buffer for size bytes.
func bufferBytes(size int) int {
	if shift := pooledShift(size); shift <= largestPooledShift {
		return 1 << shift
	}
	return size
}

// Reserve makes room for n more bytes, from the pool.
func (b *Buffer) Reserve(n int) {
	if cap(b.Bytes)-len(b.Bytes) >= n {
		return
	}
	other := NewBuffer(len(b.Bytes) + n)
	b.Bytes, other.Bytes = append(other.Bytes, b.Bytes...), b.Bytes
	other.Release()
}

// Release ends the loan. Nothing may refer to the bytes afterwards.
func (b *Buffer) Release() {
	shift := bits.Len(uint(cap(b.Bytes))) - 1
	if shift >= smallestPooledShift && shift <= largestPooledShift {
		b.Bytes = b.Bytes[:0]
		bufferPools[shift].Put(b)
	}
}
