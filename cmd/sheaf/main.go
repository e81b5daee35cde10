// Command sheaf is the Sheaf server and its command line.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/sheaf/batch/server"
	"example.com/sheaf/cmd/sheaf/internal/cli"
)

func main() {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The default handling is back before the shutdown begins, so a second signal ends the program at once.
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(signalled, func() {
		stop()
		cancel()
	})
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "sheaf:", hidePasswords(cli.Explain(err)))
		os.Exit(cli.ExitCode(err))
	}
}

var urlPassword = regexp.MustCompile(`(://[^:/\s]*):.*@`)

// hidePasswords is for errors that quote an argument, which may be a database URL in the wrong place.
func hidePasswords(text string) string { return urlPassword.ReplaceAllString(text, "$1:***@") }

const longHelp = `Sheaf takes batches of jobs, keeps them safely and runs them.

Each flag of the server has a variable: --data-dir is SHEAF_DATA_DIR.
The client commands find a server by SHEAF_URL and SHEAF_TOKEN, or else use the local one.`

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "sheaf",
		Short:             "Sheaf takes batches of jobs, keeps them safely and runs them",
		Long:              longHelp,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return flagsFromEnvironment(cmd.Flags()) },
	}
	admin := adminCommand()
	root.AddCommand(serveCommand(), admin)
	root.AddCommand(podCommands()...)
	cli.AddCommands(root, admin, cli.Local{
		Listen: defaultListen,
		TokenPath: func(dataDir string) (string, error) {
			return server.Locations{DataDir: dataDir}.AdminTokenPath()
		},
	})
	return root
}

// flagsFromEnvironment gives each flag that is not on the command line the value of its SHEAF_ variable.
func flagsFromEnvironment(flags *pflag.FlagSet) error {
	var all []*pflag.Flag
	flags.VisitAll(func(flag *pflag.Flag) { all = append(all, flag) })
	for _, flag := range all {
		name := "SHEAF_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(name)
		if value == "" || flag.Changed {
			continue
		}
		if err := flag.Value.Set(value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
