// Package stream tests the stream layer's workers as real processes, on a cluster that fails. Its tests have the build tag faults.
package stream
