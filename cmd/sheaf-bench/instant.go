package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/api"
	"example.com/sheaf/batch/driver"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/service"
	"example.com/sheaf/db"
	"example.com/sheaf/specstore"
)

// instantVariable turns this program into a server whose executor runs nothing. It is a process of
// its own so that its peak memory can be read, and is not in sheaf, where it would fake successes.
const instantVariable = "SHEAF_BENCH_INSTANT"

type instantSettings struct {
	Database, Store string
	Cores           int64
}

type instantExecutor struct{ cores int64 }

func (e instantExecutor) Info() executor.Info {
	return executor.Info{ID: "instant", Mcpu: e.cores * 1000, MemoryBytes: e.cores << 32}
}

func (instantExecutor) Run(context.Context, executor.Attempt) batch.Result {
	return batch.Result{Outcome: batch.OutcomeExited, ExitCode: new(0)}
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
	heapFloor := make([]byte, 16<<20) // as sheaf serve has, so that the collector runs as often
	defer runtime.KeepAlive(heapFloor)
	var settings instantSettings
	if err := json.Unmarshal([]byte(text), &settings); err != nil {
		return err
	}
	database, err := db.Open(ctx, settings.Database)
	if err != nil {
		return err
	}
	store, err := specstore.Open(ctx, settings.Store)
	if err != nil {
		return err
	}
	log := slog.Default()
	svc, err := service.New(ctx, database, store, service.DefaultConfig(), log)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go svc.Housekeep(ctx)
	go driver.New(database, svc, instantExecutor{settings.Cores}, driver.DefaultConfig(), log, nil).Run(ctx)
	fmt.Printf("listening on http://%s.\n", listener.Addr())
	return (&http.Server{Handler: api.New(svc, api.Options{Log: log}), ReadHeaderTimeout: patience}).Serve(listener)
}
