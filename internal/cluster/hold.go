//go:build !faults

package cluster

// holdPoint marks a step of a move, for the fault tests' build. In this one it compiles to nothing.
func (*Member) holdPoint(string) {}
