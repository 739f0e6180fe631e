package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
)

// buildVersion is the tag or the commit that the go command found in the clone.
func buildVersion() string {
	const unknown = "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(build.Main.Version, unknown)
	}
	return unknown
}

func newVersionCommand() *cobra.Command {
	format := "text"
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Show this binary's version",
		Example: "  broker version --format json",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result := struct {
				Version           string `json:"version"`
				MaxClusterVersion int16  `json:"max_cluster_version"`
				Go                string `json:"go"`
				Platform          string `json:"platform"`
			}{buildVersion(), metadata.LatestVersion, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return newPrinter(cmd, format == "json").result(result,
				sentence("Sillage %s, cluster versions up to %d, %s %s", result.Version, result.MaxClusterVersion, result.Go, result.Platform))
		},
	}
	cmd.Flags().Var(oneOf(&format, "text", "json"), "format", "output format")
	return cmd
}
