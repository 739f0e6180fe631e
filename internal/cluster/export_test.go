package cluster

// CutOff ends the broker's contact with its peers at once, as a loss of power would.
func (m *Member) CutOff() { m.network.Close() }
