// Package apps runs other projects' applications, unchanged, on the real binary while they and its
// brokers are killed. Its tests need the build tag apps, Java and Maven.
//
// It is not offered to other programs.
package apps
