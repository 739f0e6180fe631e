package crashfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// node is a file or a folder. Each keeps what is on the disk, what a reader sees, and the
// unsynced changes that lead from the one to the other.
type node struct {
	isFolder bool
	locked   bool

	data, durableData contents
	unsyncedData      []dataChange

	names, durableNames map[string]*node
	unsyncedNames       []nameChange
}

// nameChange atomically takes one name away, gives one to a node, or both.
type nameChange struct {
	removed, added string
	node           *node
}

func (c nameChange) applyTo(names map[string]*node) {
	delete(names, c.removed)
	if c.node != nil {
		names[c.added] = c.node
	}
}

func newFolder() *node {
	return &node{isFolder: true, names: map[string]*node{}, durableNames: map[string]*node{}}
}

func (n *node) changeName(change nameChange) {
	change.applyTo(n.names)
	n.unsyncedNames = append(n.unsyncedNames, change)
}

func (n *node) changeData(change dataChange) {
	n.data.apply(change)
	n.unsyncedData = append(n.unsyncedData, change)
}

func (n *node) sync() {
	for _, change := range n.unsyncedData {
		n.durableData.apply(change)
	}
	for _, change := range n.unsyncedNames {
		change.applyTo(n.durableNames)
	}
	n.unsyncedData, n.unsyncedNames = nil, nil
}

func (n *node) syncTree() {
	n.sync()
	for _, child := range n.names {
		child.syncTree()
	}
}

// survivingAtRandom chooses which of a node's unsynced changes reached the disk.
func survivingAtRandom(random *rand.Rand, count int) []bool {
	kept := make([]bool, count)
	if count == 0 {
		return kept
	}
	fate, tornAt := random.IntN(4), random.IntN(count)
	for i := range kept {
		switch fate {
		case 0: // dropped
		case 1:
			kept[i] = true
		case 2:
			kept[i] = i < tornAt
		case 3: // reordered
			kept[i] = random.IntN(3) > 0
		}
	}
	return kept
}

// survivor copies n as a power cut leaves it. Hard links stay shared through copies.
func (n *node) survivor(surviving func(count int) []bool, copies map[*node]*node) *node {
	if copies[n] != nil {
		return copies[n]
	}
	left := &node{isFolder: n.isFolder, data: n.durableData.clone(), names: maps.Clone(n.durableNames)}
	copies[n] = left

	for i, kept := range surviving(len(n.unsyncedData)) {
		if kept {
			left.data.apply(n.unsyncedData[i])
		}
	}
	left.durableData = left.data.clone()

	inOrder := true
	for i, kept := range surviving(len(n.unsyncedNames)) {
		inOrder = inOrder && kept
		if change := n.unsyncedNames[i]; inOrder || kept && change.removed == "" && n.isFirstUse(i) {
			change.applyTo(left.names)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left.names)) {
		left.names[name] = left.names[name].survivor(surviving, copies)
	}
	left.durableNames = maps.Clone(left.names)
	return left
}

// isFirstUse reports whether the name that unsynced change i adds was free before all of them.
// A name that is used again cannot overtake the change that freed it.
func (n *node) isFirstUse(i int) bool {
	name := n.unsyncedNames[i].added
	return !slices.ContainsFunc(n.unsyncedNames[:i], func(earlier nameChange) bool { return earlier.removed == name })
}

func (n *node) clone(copies map[*node]*node) *node {
	if n == nil || copies[n] != nil {
		return copies[n]
	}
	twin := &node{
		isFolder:     n.isFolder,
		data:         n.data.clone(),
		durableData:  n.durableData.clone(),
		unsyncedData: slices.Clone(n.unsyncedData),
		names:        maps.Clone(n.names),
		durableNames: maps.Clone(n.durableNames),
	}
	copies[n] = twin
	for _, names := range []map[string]*node{twin.names, twin.durableNames} {
		for name, child := range names {
			names[name] = child.clone(copies)
		}
	}
	for _, change := range n.unsyncedNames {
		change.node = change.node.clone(copies)
		twin.unsyncedNames = append(twin.unsyncedNames, change)
	}
	return twin
}
