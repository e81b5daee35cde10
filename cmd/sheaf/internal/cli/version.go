package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is the module's, which Go takes from the tag or the commit that was built.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "version", Short: "Print this program's version", Args: cobra.NoArgs,
		PersistentPreRunE: ignoreEnvironment,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, platform := session{json: asJSON, out: cmd.OutOrStdout()}, runtime.GOOS+"/"+runtime.GOARCH
			return s.print(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform}, func() {
				fmt.Fprintf(s.out, "sheaf %s (%s, %s)\n", version(), runtime.Version(), platform)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, for programs")
	return cmd
}
