package replication

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// A replica frees space by applying the entries that delete, so it must not fall behind for lack of space.
// Leaders therefore take no records while a replica in sync says that its disk is full, and what is
// already on its way fits in the reserve. Only a replica that is behind anyway is left to wait for room.

const (
	// fullDiskFileBytes is the size of journal files on a full disk. A shard then writes over the same few, and takes no more space.
	fullDiskFileBytes = 256 << 10
	roomPoll          = 100 * time.Millisecond
	// appendPatience is how long a follower holds a request that it has no room for, so that the leader does not resend it at once.
	appendPatience = 5 * time.Second
)

var errNoRoom = errors.New("the disk is full")

// DiskBytes is the space that an entry takes: once in the journal, and once applied.
func DiskBytes(entryBytes int) int64 { return 2 * int64(entryBytes) }

func (h *Host) journalFileBytes() int64 {
	if h.disk.Full() {
		return min(h.config.Limits.JournalFileBytes, fullDiskFileBytes)
	}
	return h.config.Limits.JournalFileBytes
}

// journalFileBytes keeps the metadata's files small. Its journal is trimmed a file at a time, and a large one would grow for hours.
func (s *Shard) journalFileBytes() int64 {
	const metadataShard, metadataFileBytes = 0, 1 << 20
	if s.ID() == metadataShard {
		return min(s.host.journalFileBytes(), metadataFileBytes)
	}
	return s.host.journalFileBytes()
}

// trailingBytes gives up the journal that is kept for followers before it fills the disk.
func (h *Host) trailingBytes() int64 {
	limits := h.config.Limits
	return min(limits.TrailingBytes, max(h.disk.SpareBytes(), 2*limits.JournalFileBytes))
}

// countFullPeers runs under h.mu.
func (h *Host) countFullPeers() {
	count := int32(0)
	for _, known := range h.neighbours {
		if known.report != nil && known.report.DiskFull {
			count++
		}
	}
	h.fullPeers.Store(count)
}

// FullFollower returns, on the leader, a follower whose full disk should stop writes: one that
// is in sync, or any if the others are no majority.
func (s *Shard) FullFollower() (node int32, found bool) {
	if s.host.fullPeers.Load() == 0 {
		return 0, false
	}
	voters, able := s.Voters(), 0
	for _, voter := range voters {
		standing, up := s.host.Standing(voter)
		switch {
		case standing.DiskFull && s.caughtUp(voter):
			return voter.Node, true
		case standing.DiskFull:
			node, found = voter.Node, true
		case up:
			able++
		}
	}
	return node, found && able <= len(voters)/2
}

// awaitRoomFor holds back committed entries that would take the last of this replica's disk.
// The latest entries always pass: with them it is in sync, and the leader takes no more records.
func (s *Shard) awaitRoomFor(ctx context.Context, request *raft.AppendEntriesRequest, bytes int) error {
	fits := s.host.disk.Fits(DiskBytes(bytes))
	isLatest := request.PrevLogEntry+uint64(len(request.Entries)) >= request.LeaderCommitIndex
	// Shard 0 is the metadata's, through which topics are deleted.
	if fits || isLatest || s.id == 0 {
		return nil
	}
	if s.awaitRoom(ctx, appendPatience); s.host.disk.Full() {
		return errNoRoom
	}
	return nil
}

func (s *Shard) awaitRoom(ctx context.Context, limit time.Duration) {
	for deadline := time.Now().Add(limit); s.host.disk.Full() && ctx.Err() == nil && time.Now().Before(deadline); {
		sleep(ctx, roomPoll)
	}
}
