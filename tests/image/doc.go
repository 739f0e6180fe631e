// Package image replays what a container engine does with the Dockerfile's image, in Linux
// namespaces of its own: Kafka's Compose examples, Testcontainers' start, and compose.yaml.
// It needs root and iproute2, and runs with the build tag image.
//
// It is not offered to other programs.
package image
