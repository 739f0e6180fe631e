package cluster

// CutOff ends the broker's contact with its peers at once, as a loss of power would.
func (m *Member) CutOff() { m.network.Close() }

// CheckpointShards does at once what the next second would.
func (m *Member) CheckpointShards() {
	for _, shard := range m.host.Shards() {
		shard.Checkpoint()
	}
}

// CleaningTokens is how many bytes a cleaning may read without waiting.
func (m *Member) CleaningTokens() float64 { return m.cleanRate.Tokens() }
