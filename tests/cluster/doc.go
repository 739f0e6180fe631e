// Package cluster breaks clusters of real broker processes while clients use
// them. The long scenarios need the build tag "faults".
//
// It is not offered to other programs.
package cluster
