package cli

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/node"
)

func newServeCommand() *cobra.Command {
	options := node.Options{JobCommand: []string{sqlWorkerCommand}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: `Run a broker until SIGTERM or SIGINT.

Each flag is also a variable: --data-dir is SILLAGE_DATA_DIR, and so on. The
KAFKA_* and CLUSTER_ID variables of Kafka's Docker image work too. Flags beat
the environment, which beats the file.`,
		Example: `  broker serve
  broker serve --data-dir /var/lib/sillage --listen 0.0.0.0:9092 --advertise kafka.example.com:9092
  broker serve --config server.properties --set log.retention.hours=24
  broker serve --local-cluster 3
  broker serve --node-id 1 --listen a:9092 --peers 1@a:9093,2@b:9093,3@c:9093
  broker serve --node-id 4 --listen d:9092 --peer-listen d:9093 --join a:9093`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && strings.HasSuffix(args[0], ".properties") { // as Kafka's start script takes it
				return usageErrorf("give the file as --config %s", args[0])
			}
			return exactArgs()(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset shell variable must not quietly mean the default folder or port.
			for _, name := range []string{"data-dir", "listen", "advertise", "http", "config", "node-id", "peer-listen", "peer-advertise", "peers", "join", "rack", "local-cluster", "bootstrap-user", "bootstrap-password-file"} {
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
			return node.Run(cmd.Context(), config, config.NewLogger(cmd.ErrOrStderr()))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.DataDir, "data-dir", "", "keep data in `DIR` (default "+node.DefaultDataDir+")")
	flags.StringVar(&options.Listen, "listen", "", "serve Kafka clients on `HOST:PORT` (default "+node.DefaultListen+")")
	flags.StringVar(&options.Advertise, "advertise", "", "tell clients to connect to `HOST:PORT` (default: the listening address)")
	flags.StringVar(&options.HTTP, "http", "", "serve the console, the schema registry, /healthz, /readyz and /metrics on `HOST:PORT`, or "+node.HTTPOff+" (default "+node.DefaultHTTP+")")
	flags.StringVar(&options.ConfigFile, "config", "", "read Kafka settings from a server.properties `FILE`")
	flags.StringArrayVar(&options.Set, "set", nil, "give a Kafka setting as `NAME=VALUE`; repeat for more")
	flags.StringVar(&options.NodeID, "node-id", "", "be broker number `N` of the cluster (default 1)")
	flags.StringVar(&options.Peers, "peers", "", "found a cluster of the brokers `ID@HOST:PORT,...`, each at its peer port")
	flags.StringVar(&options.Join, "join", "", "join the cluster of the brokers whose peer ports are `HOST:PORT,...`")
	flags.StringVar(&options.PeerListen, "peer-listen", "", "serve other brokers on `HOST:PORT` (default: this broker's entry in --peers, or none)")
	flags.StringVar(&options.PeerAdvertise, "peer-advertise", "", "tell other brokers to connect to `HOST:PORT` (default: that entry, or the listening address)")
	flags.StringVar(&options.Rack, "rack", "", "run in the rack or zone `NAME`; replicas are spread over racks")
	flags.StringVar(&options.LocalCluster, "local-cluster", "", "run a cluster of `N` brokers in this process, on consecutive ports, for trying things")
	flags.StringVar(&options.BootstrapUser, "bootstrap-user", "", "make `NAME` a super user with a SCRAM password, unless it is one already")
	flags.StringVar(&options.BootstrapPasswordFile, "bootstrap-password-file", "", "read that user's password from `FILE`")
	flags.StringVar(&options.AllowUnauthenticated, "allow-unauthenticated", "", "leave the `PORTS` peer, http or both open, though clients must log in")
	flags.StringVar(&options.LogFormat, "log-format", "", "log as `text|json` (default text)")
	flags.StringVar(&options.LogLevel, "log-level", "", "log from the level `debug|info|warn|error` up (default info)")
	flags.BoolFunc("profiling", "serve Go's profiles under /debug/pprof/ on the HTTP port", func(value string) error {
		options.Profiling = value
		return nil
	})
	return cmd
}
