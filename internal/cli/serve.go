package cli

import (
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/node"
)

func newServeCommand() *cobra.Command {
	var options node.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: `Run a broker until SIGTERM or SIGINT.

Each flag is also a variable: --data-dir is SILLAGE_DATA_DIR, and so on. The
KAFKA_* and CLUSTER_ID variables of Kafka's Docker image work too. Flags beat
the environment, which beats the file.`,
		Example: `  broker serve
  broker serve --data-dir /var/lib/sillage --listen 0.0.0.0:9092 --advertise kafka.example.com:9092
  broker serve --config server.properties --set log.retention.hours=24`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && strings.HasSuffix(args[0], ".properties") { // as Kafka's start script takes it
				return usageErrorf("give the file as --config %s", args[0])
			}
			return exactArgs()(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset shell variable must not quietly mean the default folder or port.
			for _, name := range []string{"data-dir", "listen", "advertise", "http", "config"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return usageErrorf("--%s is empty", name)
				}
			}
			config, err := node.Configure(options, os.Environ())
			if errors.As(err, new(node.FlagError)) {
				return usageError{err}
			}
			if err != nil {
				return err
			}
			return node.Run(cmd.Context(), config, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.DataDir, "data-dir", "", "keep data in `DIR` (default "+node.DefaultDataDir+")")
	flags.StringVar(&options.Listen, "listen", "", "serve Kafka clients on `HOST:PORT` (default "+node.DefaultListen+")")
	flags.StringVar(&options.Advertise, "advertise", "", "tell clients to connect to `HOST:PORT` (default: the listening address)")
	flags.StringVar(&options.HTTP, "http", "", "serve /healthz and /readyz on `HOST:PORT`, or "+node.HTTPOff+" (default "+node.DefaultHTTP+")")
	flags.StringVar(&options.ConfigFile, "config", "", "read Kafka settings from a server.properties `FILE`")
	flags.StringArrayVar(&options.Set, "set", nil, "give a Kafka setting as `NAME=VALUE`; repeat for more")
	return cmd
}
