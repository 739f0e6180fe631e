// Broker is Sillage's one binary: the server and its command-line clients.
// It is not offered to other programs as a package.
package main

import (
	"os"

	"github.com/sillage-io/sillage/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
