// Package stream tests the stream layer's workers as real processes, on a cluster that fails. Its tests have the build tag faults.
//
// It is not offered to other programs.
package stream
