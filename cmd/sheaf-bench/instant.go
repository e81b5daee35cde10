package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	sheafserver "example.com/sheaf/batch/server"
)

// instantVariable turns this program into a server whose executor runs nothing. It is a process of
// its own so that its peak memory can be read, and is not in sheaf, where it would fake successes.
const instantVariable = "SHEAF_BENCH_INSTANT"

type instantSettings struct {
	DataDir, Database, Store string
	Cores                    int64
}

type instantExecutor struct{ cores int64 }

func (e instantExecutor) Info() executor.Info {
	return executor.Info{ID: "instant", Mcpu: e.cores * 1000, MemoryBytes: e.cores << 32}
}

func (instantExecutor) Run(context.Context, executor.Attempt, executor.IO) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: new(0)}
}

// becomeInstantServer returns only if this process was not started as one.
func becomeInstantServer() {
	if settings := os.Getenv(instantVariable); settings != "" {
		fmt.Fprintln(os.Stderr, runInstantServer(context.Background(), settings))
		os.Exit(1)
	}
}

// runInstantServer serves until the process is killed.
func runInstantServer(ctx context.Context, text string) error {
	var settings instantSettings
	if err := json.Unmarshal([]byte(text), &settings); err != nil {
		return err
	}
	return sheafserver.Run(ctx, sheafserver.Options{
		Locations: sheafserver.Locations{DataDir: settings.DataDir, Database: settings.Database, Store: settings.Store},
		Listen:    "127.0.0.1:0",
		Executor:  instantExecutor{settings.Cores},
		LogFormat: "text",
		Stdout:    os.Stdout,
		Stderr:    os.Stderr,
	})
}
