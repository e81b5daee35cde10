package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is the module's, which Go takes from the tag or the commit that was built.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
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
			s := session{json: asJSON, out: cmd.OutOrStdout()}
			platform := runtime.GOOS + "/" + runtime.GOARCH
			result := map[string]string{"version": version(), "go": runtime.Version(), "platform": platform}
			return s.print(result, func() { s.printf("sheaf %s (%s, %s)", version(), runtime.Version(), platform) })
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, for programs")
	return cmd
}
