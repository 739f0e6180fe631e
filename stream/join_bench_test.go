package stream_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream"
)

// BenchmarkJoins times a record from its JSON to a pair, with the state in memory. A key has a right record, and then
// four left ones. Records are a millisecond apart, and a thousand share a commit.
func BenchmarkJoins(b *testing.B) {
	type pairs = stream.Keyed[string, itemPair]
	left := func(p *stream.Pipeline) stream.Keyed[string, item] { return itemsOf(p, "left", inPlace) }
	for _, join := range []struct {
		name    string
		declare func(*stream.Pipeline) pairs
	}{
		{"Join", func(p *stream.Pipeline) pairs {
			return stream.Join(left(p), itemsOf(p, "right", inPlace), "join", stream.InnerJoin)
		}},
		{"JoinWithin", func(p *stream.Pipeline) pairs {
			return stream.JoinWithin(left(p), itemsOf(p, "right", inPlace), "join", stream.LeftJoin, 10*time.Second, 10*time.Second)
		}},
		{"JoinTable", func(p *stream.Pipeline) pairs {
			return stream.JoinTable(left(p), itemTable(p, "right", inPlace), "join", stream.InnerJoin)
		}},
		{"JoinTableAsOf", func(p *stream.Pipeline) pairs {
			return stream.JoinTableAsOf(left(p), itemTable(p, "right", inPlace), "join", stream.InnerJoin)
		}},
		{"JoinTables", func(p *stream.Pipeline) pairs {
			return stream.JoinTables(itemTable(p, "left", inPlace), itemTable(p, "right", inPlace), "join", stream.InnerJoin).Changes()
		}},
	} {
		b.Run(join.name, func(b *testing.B) {
			p, results := stream.New("joins"), 0
			join.declare(p).Stream().Filter(func(itemPair) bool { results++; return false })
			rig := stream.NewJoinRig(b, p, graphNoon, false)
			rig.Load("left", "right")
			records := make([]*kgo.Record, b.N)
			for n := range records {
				records[n] = arrival{side: max(0, 1-n%5), item: item{Key: strconv.Itoa(n / 5), N: n, At: 1 + int64(n)}}.record()
			}
			b.ReportAllocs()
			b.ResetTimer()
			for n, record := range records {
				if rig.Feed(record); n%1000 == 0 {
					rig.Commit()
				}
			}
			rig.End()
			b.ReportMetric(float64(results)/float64(b.N), "pairs/op")
			b.ReportMetric(float64(rig.StateBytesWritten)/float64(b.N), "state-B/op")
		})
	}
}
