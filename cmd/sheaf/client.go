package main

import (
	"github.com/spf13/cobra"

	"example.com/sheaf/cmd/sheaf/cli"
)

// addClientCommands adds the commands that talk to a server.
func addClientCommands(root, admin *cobra.Command) {
	cli.AddCommands(root, admin, cli.Local{
		Listen: defaultListen,
		TokenPath: func(dataDir string) (string, error) {
			flags := storageFlags{dataDir: dataDir}
			err := flags.resolve()
			return adminTokenPath(flags.dataDir), err
		},
	})
}

// defaultListen is where a server with no flags listens.
const defaultListen = "127.0.0.1:8080"
