package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/node"
)

const (
	healthTimeout        = 4 * time.Second
	maxHealthAnswerBytes = 200
)

func newHealthCommand() *cobra.Command {
	var address string
	format := "text"
	cmd := &cobra.Command{
		Use:     "health",
		Short:   "Exit with 0 if a broker is ready for clients",
		Long:    "Ask a broker's /readyz route, for health checks where there is no curl. It needs no login.",
		Example: "  broker health\n  broker health --http broker-1:9080",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			address = cmp.Or(address, strings.TrimSpace(os.Getenv("SILLAGE_HTTP")), node.DefaultHTTP)
			if _, _, err := net.SplitHostPort(address); err != nil {
				return usageErrorf("--http or SILLAGE_HTTP is %q; give the broker's HTTP port as HOST:PORT", address)
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), healthTimeout)
			defer cancel()
			status, answer, err := askReady(ctx, "http://"+address)
			if status == http.StatusBadRequest { // how a port that wants TLS answers
				status, answer, err = askReady(ctx, "https://"+address)
			}
			switch {
			case err != nil:
				return fmt.Errorf("cannot reach a broker's HTTP port: %w", err)
			case status != http.StatusOK:
				return fmt.Errorf("the broker at %s is not ready: %s", address, answer)
			}
			return newPrinter(cmd, format == "json").result(map[string]bool{"ready": true}, "ready\n")
		},
	}
	cmd.Flags().StringVar(&address, "http", "", "the broker's HTTP port, as `HOST:PORT` (default: SILLAGE_HTTP, or "+node.DefaultHTTP+")")
	cmd.Flags().Var(oneOf(&format, "text", "json"), "format", "output format")
	return cmd
}

func askReady(ctx context.Context, origin string) (status int, answer string, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, origin+"/readyz", nil)
	if err != nil {
		return 0, "", err
	}
	// A probe sends no secret, and a broker's certificate seldom names the loopback address that it uses.
	direct := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := direct.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxHealthAnswerBytes))
	return response.StatusCode, strings.TrimSpace(string(body)), err
}
