// Package limits holds the real binary to the memory bound in docs/limits.md. It needs the build tag "faults".
//
// It is not offered to other programs.
package limits
