package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/demo"
	"github.com/sillage-io/sillage/internal/node"
)

const demoWelcome = `The demo is running. Ctrl-C stops it and deletes its data.

  Console   %s
  Kafka     %s

Invented orders go to the topic orders. The job sales_by_city adds them up every 10 s. In another terminal, try:

  broker consume sales%[3]s --from end
  broker sql%[3]s%s -e "SELECT city, COUNT(*) AS orders FROM orders GROUP BY city" --follow
`

func newDemoCommand() *cobra.Command {
	options := node.Options{JobCommand: []string{sqlWorkerCommand}, LogLevel: "error", Set: []string{"group.initial.rebalance.delay.ms=0"}}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a throwaway broker with generated events, a job and the console",
		Long: `Run a throwaway broker with generated events, a windowed SQL job and the console.

Its data is in a temporary folder, which is deleted when it stops. It reads no
settings from the environment, and asks for no login.`,
		Example: `  broker demo
  broker demo --listen 127.0.0.1:19092 --http 127.0.0.1:19080`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.HTTP == node.HTTPOff {
				return usageErrorf("the demo needs its HTTP port, for the console and the schema registry")
			}
			// Closing the terminal must not leave the folder behind.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			defer stop()
			options.Listen, options.HTTP = cmp.Or(options.Listen, freeOrAny(node.DefaultListen)), cmp.Or(options.HTTP, freeOrAny(node.DefaultHTTP))
			if err := runDemo(ctx, options, cmd.OutOrStdout(), cmd.ErrOrStderr()); ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
				return err
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&options.Listen, "listen", "", "serve Kafka clients on `HOST:PORT` (default "+node.DefaultListen+", or a free port)")
	cmd.Flags().StringVar(&options.HTTP, "http", "", "serve the console on `HOST:PORT` (default "+node.DefaultHTTP+", or a free port)")
	return cmd
}

// freeOrAny returns an address, with port 0 if its own is taken.
func freeOrAny(address string) string {
	if socket, err := net.Listen("tcp", address); err == nil && socket.Close() == nil {
		return address
	}
	host, _, _ := net.SplitHostPort(address)
	return net.JoinHostPort(host, "0")
}

func runDemo(ctx context.Context, options node.Options, stdout, stderr io.Writer) (err error) {
	if options.DataDir, err = os.MkdirTemp("", "sillage-demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(options.DataDir)) }()
	config, err := node.Configure(options, nil)
	if errors.As(err, new(node.FlagError)) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	broker, err := node.Start(ctx, config, config.NewLogger(stderr))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Close()) }()
	console := "http://" + broker.HTTPAddr()
	shop, err := demo.Open(ctx, broker.Addr(), console)
	if err != nil {
		return err
	}
	var brokersFlag, registryFlag string
	if broker.Addr() != node.DefaultListen {
		brokersFlag = " -b " + broker.Addr()
	}
	if broker.HTTPAddr() != node.DefaultHTTP {
		registryFlag = " --registry " + console
	}
	_, _ = fmt.Fprintf(stdout, demoWelcome, console, broker.Addr(), brokersFlag, registryFlag) // The demo works without it.
	return shop.Run(ctx)
}
