package group

import (
	"encoding/binary"
	"hash/fnv"
	"iter"
)

// topicsHash changes when one of the named topics is created, deleted, replaced or given more
// partitions. A group stores it to notice that, even if it happened while no coordinator ran.
// The names must be distinct, in any order. As in Kafka it is 0 if none exists; other values
// are not Kafka's, as they only need to agree with themselves.
func topicsHash(topics Topics, names iter.Seq[string]) int64 {
	var sum uint64
	hash := fnv.New64a()
	for name := range names {
		if topic, found := topics.ByName(name); found {
			hash.Reset()
			// The count goes first, so that the id's bytes spread it over the whole word.
			hash.Write(append(binary.BigEndian.AppendUint32(nil, uint32(topic.Partitions)), topic.ID[:]...))
			sum += hash.Sum64()
		}
	}
	return int64(sum)
}
