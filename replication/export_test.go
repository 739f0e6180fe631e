package replication

// LastIndex is the last entry that Raft has taken, which a leader may have yet to sync.
func (s *Shard) LastIndex() uint64 { return s.instance.Load().raft.LastIndex() }
