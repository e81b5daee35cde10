package main

import "github.com/spf13/cobra"

// addClientCommands adds the commands that talk to a server.
func addClientCommands(_, _ *cobra.Command) {}

func exitCode(_ error) int { return 1 }
