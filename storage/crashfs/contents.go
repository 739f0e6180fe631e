package crashfs

import "slices"

// SectorSize is the unit that a disk writes whole or not at all.
const SectorSize = 512

// A sector never changes once it is in a file, so that copies of a file system share them.
type sector [SectorSize]byte

// contents are a file's bytes. A nil sector is a hole, and bytes past the size are zero.
type contents struct {
	sectors []*sector
	size    int64
}

// dataChange writes one sector and grows the file to at least size, or without a sector,
// truncates it to size.
type dataChange struct {
	index  int64
	sector *sector
	size   int64
}

func (c *contents) clone() contents { return contents{slices.Clone(c.sectors), c.size} }

func (c *contents) apply(change dataChange) {
	if change.sector != nil {
		c.resize(max(c.size, change.size))
		c.sectors[change.index] = change.sector
		return
	}
	c.resize(change.size)
	if used := c.size % SectorSize; used > 0 {
		last := c.copyOfSector(c.size / SectorSize)
		clear(last[used:])
		c.sectors[c.size/SectorSize] = last
	}
}

func (c *contents) resize(size int64) {
	count := int((size + SectorSize - 1) / SectorSize)
	c.sectors = append(c.sectors, make([]*sector, max(0, count-len(c.sectors)))...)[:count]
	c.size = size
}

func (c *contents) copyOfSector(index int64) *sector {
	copied := new(sector)
	if index < int64(len(c.sectors)) && c.sectors[index] != nil {
		*copied = *c.sectors[index]
	}
	return copied
}

func (c *contents) read(p []byte, offset int64) int {
	p = p[:max(0, min(int64(len(p)), c.size-offset))]
	clear(p)
	for rest := p; len(rest) > 0; {
		within := offset % SectorSize
		if stored := c.sectors[offset/SectorSize]; stored != nil {
			copy(rest, stored[within:])
		}
		count := min(int64(len(rest)), SectorSize-within)
		rest, offset = rest[count:], offset+count
	}
	return len(p)
}

func (n *node) write(p []byte, offset int64) {
	for len(p) > 0 {
		index := offset / SectorSize
		written := n.data.copyOfSector(index)
		count := copy(written[offset%SectorSize:], p)
		p, offset = p[count:], offset+int64(count)
		size := min(max(n.data.size, offset), (index+1)*SectorSize)
		n.changeData(dataChange{index: index, sector: written, size: size})
	}
}
