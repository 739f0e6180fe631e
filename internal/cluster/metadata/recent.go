package metadata

import "slices"

// topicChanges is the topics that the change after revision base made, altered or deleted, with the most partitions that each had.
type topicChanges struct {
	base   uint64
	topics map[[16]byte]int
}

// recentWith returns the recent changes of the image that follows from c.
func (im *Image) recentWith(c change) []topicChanges {
	topics := map[[16]byte]int{}
	for name, changed := range c.Topics {
		for _, topic := range []*Topic{im.Topic(name), changed} {
			if topic != nil {
				topics[topic.ID] = max(topics[topic.ID], len(topic.Partitions))
			}
		}
	}
	kept := im.recent[max(len(im.recent)-rememberedChanges+1, 0):]
	return append(slices.Clone(kept), topicChanges{im.Revision, topics})
}

// TopicsChangedSince returns the ids of the topics that were made, altered or deleted after a revision, each with
// the most partitions that it has had. It reports false if the image does not remember that far back.
func (im *Image) TopicsChangedSince(revision uint64) (map[[16]byte]int, bool) {
	first := slices.IndexFunc(im.recent, func(changes topicChanges) bool { return changes.base == revision })
	if first < 0 {
		return nil, revision == im.Revision
	}
	topics := map[[16]byte]int{}
	for _, changes := range im.recent[first:] {
		for id, partitions := range changes.topics {
			topics[id] = max(topics[id], partitions)
		}
	}
	return topics, true
}
