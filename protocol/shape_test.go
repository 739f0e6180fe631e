package protocol

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func fillAtRandom(value reflect.Value, random *rand.Rand) {
	for range random.IntN(4) {
		change(value)
	}
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			fillAtRandom(value.Elem(), random)
		}
	case reflect.Slice:
		for i := range value.Len() {
			fillAtRandom(value.Index(i), random)
		}
	case reflect.Struct:
		if tags, ok := value.Addr().Interface().(*kmsg.Tags); ok {
			tags.Set(99, []byte("unknown"))
			return
		}
		for i := range value.NumField() {
			fillAtRandom(value.Field(i), random)
		}
	}
}

// decodedEntries adds up the lengths of the arrays and tag maps in a decoded value.
func decodedEntries(value reflect.Value) (count int) {
	switch value.Kind() {
	case reflect.Pointer:
		return decodedEntries(value.Elem())
	case reflect.Map:
		return value.Len()
	case reflect.Struct:
		for i := range value.NumField() {
			count += decodedEntries(value.Field(i))
		}
	case reflect.Slice:
		if holdsArrays(value.Type()) {
			for i := range value.Len() {
				count += 1 + decodedEntries(value.Index(i))
			}
		}
	}
	return count
}

func TestEntriesAreCountedInEveryRequestThatKmsgKnows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if key.Request() == nil {
			continue
		}
		for version := range key.Request().MaxVersion() + 1 {
			for range 10 {
				sent, decoded := key.Request(), key.Request()
				fillAtRandom(reflect.ValueOf(sent).Elem(), random)
				sent.SetVersion(version)
				decoded.SetVersion(version)
				rest := sent.AppendTo(nil)
				if err := decoded.ReadFrom(rest); err != nil {
					t.Fatal(err)
				}
				if sent.IsFlexible() {
					rest = slices.Insert(rest, 0, 0)
				}
				got, err := CountEntries(key, version, rest)
				// Known tags are counted too, so a flexible version may come out higher.
				if want := decodedEntries(reflect.ValueOf(decoded)); err != nil || got < want || got > want && !sent.IsFlexible() {
					t.Fatalf("%s v%d: counted %d entries of %d: %v", key.Name(), version, got, want, err)
				}
				if len(rest) == 0 {
					continue
				}
				if _, err := CountEntries(key, version, rest[:len(rest)-1]); !errors.Is(err, ErrMalformed) {
					t.Fatalf("%s v%d without its last byte: %v", key.Name(), version, err)
				}
			}
		}
	}
}

func TestALargeRequestIsRefusedBeforeItSwells(t *testing.T) {
	frame := framed(&kmsg.CreateTopicsRequest{Version: 7, Topics: make([]kmsg.CreateTopicsRequestTopic, 2*MaxRequestEntries)})
	var err error
	if used := allocatedBy(func() { _, err = decodeFrame(frame[lengthPrefixBytes:]) }); !errors.Is(err, ErrMalformed) || used > 1<<20 {
		t.Errorf("%v, after allocating %d bytes", err, used)
	}
}
