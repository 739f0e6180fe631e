// Package wallclock is where the broker reads a time that it stores, or compares with a stored one, so
// that the fault tests' build can make it jump. Timeouts are monotonic, and need not come here.
//
// It is not offered to other programs.
package wallclock
