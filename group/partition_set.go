package group

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

// topicPartition names a partition by its topic's id, as server-assigned groups do.
type topicPartition struct {
	topicID [16]byte
	index   int32
}

func (p topicPartition) compare(other topicPartition) int {
	return cmp.Or(bytes.Compare(p.topicID[:], other.topicID[:]), cmp.Compare(p.index, other.index))
}

// partitionSet is sorted and has no repeats, so slices.Equal compares two. It is never changed.
type partitionSet []topicPartition

// newPartitionSet sorts partitions in place.
func newPartitionSet(partitions []topicPartition) partitionSet {
	slices.SortFunc(partitions, topicPartition.compare)
	return slices.Compact(partitions)
}

// appendPartitions gathers one topic's partitions for newPartitionSet.
func appendPartitions(to []topicPartition, topicID [16]byte, indexes []int32) []topicPartition {
	for _, index := range indexes {
		to = append(to, topicPartition{topicID, index})
	}
	return to
}

func (s partitionSet) has(p topicPartition) bool {
	_, found := slices.BinarySearchFunc(s, p, topicPartition.compare)
	return found
}

// split parts the partitions that match from those that do not.
func (s partitionSet) split(matches func(topicPartition) bool) (matching, others partitionSet) {
	for _, p := range s {
		if matches(p) {
			matching = append(matching, p)
		} else {
			others = append(others, p)
		}
	}
	return matching, others
}

// byTopic yields each topic's id and partitions, in order.
func (s partitionSet) byTopic() iter.Seq2[[16]byte, []int32] {
	return func(yield func([16]byte, []int32) bool) {
		var indexes []int32
		for i, p := range s {
			indexes = append(indexes, p.index)
			if i+1 < len(s) && s[i+1].topicID == p.topicID {
				continue
			}
			if !yield(p.topicID, indexes) {
				return
			}
			indexes = nil
		}
	}
}

func (s partitionSet) topicCount() (count int) {
	for i, p := range s {
		if i == 0 || s[i-1].topicID != p.topicID {
			count++
		}
	}
	return count
}

// partitions writes an array of structs, each a topic's id and its partitions.
func (w *fieldWriter) partitions(s partitionSet) {
	w.arrayLength(s.topicCount())
	for topicID, indexes := range s.byTopic() {
		w.uuid(topicID)
		w.int32s(indexes)
		w.end()
	}
}

func (r *fieldReader) partitions() partitionSet {
	var partitions []topicPartition
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		partitions = appendPartitions(partitions, r.Uuid(), r.int32s())
		r.end()
	}
	return newPartitionSet(partitions)
}
