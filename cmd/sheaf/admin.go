package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch/server"
)

// adminCommand has the commands that work directly on the storage. The cli package adds those that ask a server.
func adminCommand() *cobra.Command {
	admin := &cobra.Command{
		Use:   "admin",
		Short: "Look after users, projects, the queue, the database and the store",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	check := withAdmin(&cobra.Command{
		Use:   "check",
		Short: "Verify every counter and object; if all is well, end a pause",
		Args:  cobra.NoArgs,
	}, func(cmd *cobra.Command, admin *server.Admin, _ []string) error {
		return admin.Check(cmd.Context())
	})
	resume := withAdmin(&cobra.Command{
		Use:   "resume",
		Short: "End a pause although the check does not pass",
		Args:  cobra.NoArgs,
	}, func(cmd *cobra.Command, admin *server.Admin, _ []string) error {
		return admin.Resume(cmd.Context())
	})
	recoverToken := withAdmin(&cobra.Command{
		Use:   "recover-token USER",
		Short: "Print a new token for a user, without needing one",
		Args:  cobra.ExactArgs(1),
	}, func(cmd *cobra.Command, admin *server.Admin, args []string) error {
		return admin.RecoverToken(cmd.Context(), args[0])
	})
	admin.AddCommand(migrateCommand(), check, resume, recoverToken, purgeCommand())
	return admin
}

func purgeCommand() *cobra.Command {
	var options server.PurgeOptions
	cmd := withAdmin(&cobra.Command{
		Use:   "purge",
		Short: "Free the space of deleted and overwritten data now, and say which backups that spoils",
		Args:  cobra.NoArgs,
	}, func(cmd *cobra.Command, admin *server.Admin, _ []string) error {
		return admin.Purge(cmd.Context(), options)
	})
	flags := cmd.Flags()
	flags.BoolVar(&options.DryRun, "dry-run", false, "only say what would be purged, and which backups that would spoil")
	flags.StringVar(&options.OlderThan, "older-than", "",
		"spare what was deleted within this time, such as 1d, and so the backups taken within it")
	flags.StringVar(&options.Project, "project", "", "purge only this project's data")
	flags.BoolVar(&options.Rebuild, "rebuild", false,
		"rebuild a SQLite database of any size, which leaves no trace of deleted rows; no server can write meanwhile")
	return cmd
}

func migrateCommand() *cobra.Command {
	var locations server.Locations
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Bring the database's schema up to date",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := server.Migrate(cmd.Context(), locations); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "The schema is up to date.")
			return nil
		},
	}
	addLocationFlags(cmd.Flags(), &locations)
	return cmd
}

// withAdmin gives a command the flags that locate the storage, and makes it call run with that storage open.
func withAdmin(cmd *cobra.Command, run func(*cobra.Command, *server.Admin, []string) error) *cobra.Command {
	var locations server.Locations
	addLocationFlags(cmd.Flags(), &locations)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		admin, err := server.OpenAdmin(cmd.Context(), locations, cmd.OutOrStdout())
		if err != nil {
			return err
		}
		defer admin.Close()
		return run(cmd, admin, args)
	}
	return cmd
}
