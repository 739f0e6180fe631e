// Package groups tests what happens to consumer groups and their offsets when the real binary
// is stopped, killed and restarted. It is not offered to other programs.
package groups
