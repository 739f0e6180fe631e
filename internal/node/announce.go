package node

import (
	"fmt"
	"io"
	"log/slog"
	"net"
)

// announceReady tells whoever started the process that it serves clients.
func (c *Config) announceReady(logger *slog.Logger) {
	if c.readyLine != "" {
		fmt.Println(c.readyLine)
	}
	if c.notifySocket == "" {
		return
	}
	systemd, err := net.Dial("unixgram", c.notifySocket)
	if err == nil {
		_, err = io.WriteString(systemd, "READY=1")
		_ = systemd.Close()
	}
	if err != nil {
		logger.Warn("cannot tell systemd that the broker is ready", "from", "NOTIFY_SOCKET", "error", err)
	}
}
