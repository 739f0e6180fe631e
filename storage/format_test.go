package storage

import (
	"bytes"
	"errors"
	"testing"
)

func TestEveryFlippedBitOfTheFormatFileIsNoticed(t *testing.T) {
	const id = "0b7c5f0e-6f4e-4c53-9d0e-3f6f1f6a2b1d"
	if got, err := decodeFormat(encodeFormat(id)); got != id || err != nil {
		t.Fatalf("read back %q, %v", got, err)
	}
	for bit := range len(encodeFormat(id)) * 8 {
		contents := encodeFormat(id)
		contents[bit/8] ^= 1 << (bit % 8)
		if _, err := decodeFormat(contents); err == nil {
			t.Errorf("accepted %q", contents)
		}
	}
}

func FuzzDecodeFormat(f *testing.F) {
	f.Add(encodeFormat("id"))
	f.Add([]byte("sillage-format 2\n"))
	f.Fuzz(func(t *testing.T, contents []byte) {
		id, err := decodeFormat(contents)
		if err == nil && !bytes.Equal(encodeFormat(id), contents) {
			t.Fatalf("accepted %q", contents)
		}
		if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrNewerFormat) {
			t.Fatalf("unclassified error %v", err)
		}
	})
}
