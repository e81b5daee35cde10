// Command shared runs a command whose tests all share one MySQL server and one build of sheaf:
//
//	go run ./batch/e2e/sheaftest/shared go test ./...
//	go run -race ./batch/e2e/sheaftest/shared go test -race -short ./batch/e2e/...
//
// It only saves time. Without it, each package starts a server and builds the program for itself.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: shared COMMAND...")
		os.Exit(2)
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "shared:", err)
		os.Exit(1)
	}
}

func run(argv []string) error {
	// A signal must not end this program before it has removed its files.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "sheaf-shared-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	program := filepath.Join(dir, "sheaf")
	compiled := make(chan error)
	go func() { compiled <- sheaftest.Compile(sheaftest.Program, program) }()
	mysql, err := dbtest.StartMySQL(filepath.Join(dir, "mysql"), dbtest.FastFlags...)
	if err == nil {
		defer mysql.Kill()
	}
	if err := errors.Join(err, <-compiled); err != nil {
		return err
	}

	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = append(os.Environ(),
		dbtest.SharedMySQLVariable+"="+mysql.Addr(),
		sheaftest.SharedProgramVariable()+"="+program,
	)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
