package main

import (
	"fmt"
	"math/rand/v2"
	"sync"
)

// values are made once and then repeat, so that sending and checking one costs next to nothing.
// Their number is prime, so that every partition gets all of them.
type values [][]byte

func (v values) at(n int64) []byte { return v[n%int64(len(v))] }

// randomValues cannot be compressed: a batch of 1 KB records is too short to hold a repeat.
func randomValues(size int) func() values {
	return sync.OnceValue(func() values {
		source, made := rand.NewChaCha8([32]byte{}), make(values, 1021)
		for i := range made {
			made[i] = make([]byte, size)
			_, _ = source.Read(made[i]) // it cannot fail
		}
		return made
	})
}

// jsonValues are orders of about 500 bytes, four times as many as a batch holds.
var jsonValues = sync.OnceValue(func() values {
	random, made := rand.New(rand.NewPCG(1, 2)), make(values, 8191)
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	for i := range made {
		order := fmt.Appendf(nil, `{"id":"%016x%016x","time":%d,"type":"order.%s","customer":{"id":%d,"country":%q,"tier":%q},`+
			`"device":{"platform":%q,"version":"4.%d.%d","address":"10.%d.%d.%d"},"items":[`,
			random.Uint64(), random.Uint64(), 1_700_000_000_000+int64(i*37+random.IntN(37)), pick("created", "paid", "shipped", "returned"),
			random.IntN(1_000_000), pick("BR", "DE", "FR", "IN", "JP", "US"), pick("free", "plus", "business"),
			pick("android", "ios", "web"), random.IntN(20), random.IntN(10), random.IntN(256), random.IntN(256), random.IntN(256))
		for range 1 + random.IntN(5) {
			order = fmt.Appendf(order, `{"sku":"SKU-%05d","category":%q,"quantity":%d,"price":%d.%02d,"currency":"EUR"},`,
				random.IntN(50_000), pick("books", "garden", "kitchen", "music", "tools", "toys"), 1+random.IntN(4), random.IntN(200), random.IntN(100))
		}
		made[i] = append(order[:len(order)-1], "]}"...)
	}
	return made
})
