package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch/service"
	"example.com/sheaf/db"
)

func adminCommand() *cobra.Command {
	admin := &cobra.Command{
		Use: "admin", Short: "Look after users, projects, the queue, the database and the store", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	admin.AddCommand(
		migrateCommand(),
		storageCommand("check", "Verify every counter and object; if all is well, end a pause", cobra.NoArgs, check),
		storageCommand("resume", "End a pause although the check does not pass", cobra.NoArgs, resume),
		storageCommand("recover-token USER", "Print a new token for a user, without needing one", cobra.ExactArgs(1), recoverToken),
	)
	return admin
}

func migrateCommand() *cobra.Command {
	var flags storageFlags
	cmd := &cobra.Command{
		Use: "migrate", Short: "Bring the database's schema up to date", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			database, err := flags.openDatabase(cmd.Context(), true)
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "The schema is up to date.")
			return database.Close()
		},
	}
	flags.register(cmd.Flags())
	return cmd
}

// adminTask is what a command that works on existing storage is given.
type adminTask struct {
	db      *db.DB
	service *service.Service
	args    []string
	out     io.Writer
}

func storageCommand(use, short string, args cobra.PositionalArgs, run func(context.Context, adminTask) error) *cobra.Command {
	var flags storageFlags
	cmd := &cobra.Command{
		Use: use, Short: short, Args: args,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := flags.open(cmd.Context(), false)
			if err != nil {
				return err
			}
			defer s.close()
			svc, err := service.New(cmd.Context(), s.db, s.store, service.DefaultConfig(), slog.Default())
			if err != nil {
				return err
			}
			return run(cmd.Context(), adminTask{s.db, svc, args, cmd.OutOrStdout()})
		},
	}
	flags.register(cmd.Flags())
	return cmd
}

func check(ctx context.Context, task adminTask) error {
	// Only a pause that began before the check is answered by it.
	paused, err := task.db.Paused(ctx)
	if err != nil {
		return err
	}
	result, err := task.service.Check(ctx, func(problem string) { fmt.Fprintln(task.out, problem) })
	if err != nil {
		return fmt.Errorf("the check could not finish: %w", err)
	}
	summary := fmt.Sprintf("batches: %d, jobs: %d, objects: %d, problems: %d", result.Batches, result.Jobs, result.Objects, result.Problems)
	if result.Problems > 0 {
		return fmt.Errorf("the check failed (%s)", summary)
	}
	fmt.Fprintf(task.out, "The check passed (%s).\n", summary)
	if paused {
		return resume(ctx, task)
	}
	return nil
}

func resume(ctx context.Context, task adminTask) error {
	if err := task.service.ClaimStore(ctx, true); err != nil {
		return err
	}
	if err := task.db.SetPaused(ctx, false); err != nil {
		return err
	}
	fmt.Fprintln(task.out, "Background work is resumed.")
	return nil
}

func recoverToken(ctx context.Context, task adminTask) error {
	token, err := task.service.RecoverToken(ctx, task.args[0])
	if err == nil {
		fmt.Fprintln(task.out, token)
	}
	return err
}
