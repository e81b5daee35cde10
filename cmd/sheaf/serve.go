package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"

	"example.com/sheaf/batch/api"
	"example.com/sheaf/batch/service"
)

type serveFlags struct {
	storageFlags
	executorFlags
	listen, config, tlsCert, tlsKey, logFormat string
	paused                                     bool
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the server", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serve(cmd.Context(), f, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	f.storageFlags.register(flags)
	f.executorFlags.register(flags)
	flags.StringVar(&f.listen, "listen", defaultListen, "address to listen on")
	flags.StringVar(&f.config, "config", "", "YAML file of pools, limits, timings and executor settings")
	flags.StringVar(&f.tlsCert, "tls-cert", "", "PEM certificate chain; with --tls-key, serve HTTPS")
	flags.StringVar(&f.tlsKey, "tls-key", "", "PEM private key")
	flags.StringVar(&f.logFormat, "log-format", "text", "text or json")
	flags.BoolVar(&f.paused, "paused", false, "after a restore: hold back all background work until 'sheaf admin check' passes")
	return cmd
}

func (f serveFlags) logger(to io.Writer) (*slog.Logger, error) {
	switch f.logFormat {
	case "text":
		return slog.New(slog.NewTextHandler(to, nil)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(to, nil)), nil
	}
	return nil, fmt.Errorf("--log-format must be text or json, not %q", f.logFormat)
}

func (f serveFlags) tlsConfig() (*tls.Config, error) {
	if f.tlsCert == "" && f.tlsKey == "" {
		return nil, nil
	}
	if f.tlsCert == "" || f.tlsKey == "" {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	certificate, err := tls.LoadX509KeyPair(f.tlsCert, f.tlsKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}

func serve(ctx context.Context, f serveFlags, stdout, stderr io.Writer) error {
	log, logErr := f.logger(stderr)
	config, configErr := loadConfig(f.config)
	tlsConfig, tlsErr := f.tlsConfig()
	if err := errors.Join(logErr, configErr, tlsErr, f.executorFlags.apply(&config.local)); err != nil {
		return err
	}
	limitMemory(config.service.InFlightBytes)
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	s, err := f.open(ctx, true)
	if err != nil {
		return err
	}
	defer s.close()
	machine, err := f.openLocal(&config, log)
	if err != nil {
		return err
	}
	defer closeLocal(machine, log)
	svc, err := startService(ctx, f, s, config.service, log)
	if err != nil {
		return err
	}
	registry := newRegistry(s)
	drive, err := f.driver(s, svc, machine, config, log, registry)
	if err != nil {
		return err
	}
	guests := []api.Guest{config.hail.routes(svc), dashboardRoutes(svc), attemptRoutes(svc)}
	server := &http.Server{
		Handler:           api.New(svc, api.Options{Log: log, Registry: registry, BodyTimeout: config.bodyTimeout, Stopping: ctx, Guests: guests}),
		TLSConfig:         tlsConfig,
		ReadHeaderTimeout: config.bodyTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { svc.Housekeep(ctx) })
	background.Go(func() { drive(ctx) })
	greet(ctx, stdout, svc, baseURL(listener.Addr().(*net.TCPAddr), tlsConfig != nil), f.dataDir)
	return serveUntilDone(ctx, server, listener, config.shutdownTimeout, log)
}

func startService(ctx context.Context, f serveFlags, s storage, config service.Config, log *slog.Logger) (*service.Service, error) {
	if f.paused {
		if err := s.db.SetPaused(ctx, true); err != nil {
			return nil, err
		}
	}
	// The temporary folder may be read-only, as in a pod, or be memory itself.
	config.SpillDir = f.dataDir
	svc, err := service.New(ctx, s.db, s.store, config, log)
	if err != nil {
		return nil, err
	}
	paused, err := s.db.Paused(ctx)
	if err != nil {
		return nil, err
	}
	switch err := svc.ClaimStore(ctx, false); {
	case errors.Is(err, service.ErrWrongStore):
		return nil, fmt.Errorf("the store %s: %w; check --store, or run `sheaf admin resume` to go on without them", f.store, err)
	case err != nil:
		return nil, fmt.Errorf("the store %s: %w", f.store, err)
	case paused:
		log.Warn("background work is paused until `sheaf admin check` passes")
	}
	return svc, bootstrap(ctx, svc, f.dataDir)
}

// serveUntilDone serves until ctx ends, and then lets the requests in flight finish.
func serveUntilDone(ctx context.Context, server *http.Server, listener net.Listener, grace time.Duration, log *slog.Logger) error {
	failed := make(chan error, 1)
	go func() {
		if server.TLSConfig != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("shutting down after the requests in flight")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		return errors.Join(fmt.Errorf("requests were still in flight after %s, and were cut off", grace), server.Close())
	}
	return nil
}

// heapFloor is never touched, so it takes no memory. It keeps the collector from running after
// every other bunch, as it would on a heap that holds almost nothing between requests.
var heapFloor []byte //nolint:unused // its size is its purpose

// limitMemory makes the collector work harder before a burst of large requests can double the heap.
func limitMemory(inFlightBytes int64) {
	heapFloor = make([]byte, 16<<20)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(256<<20 + 4*inFlightBytes)
	}
}

func newRegistry(s storage) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "sheaf_db_connections_in_use", Help: "Database connections that are busy."},
			func() float64 { return float64(s.db.Stats().InUse) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "sheaf_db_connection_wait_seconds_total", Help: "Time spent waiting for a database connection."},
			func() float64 { return s.db.Stats().WaitDuration.Seconds() }))
	return registry
}

func baseURL(addr *net.TCPAddr, secure bool) string {
	scheme, host := "http", addr.IP.String()
	if secure {
		scheme = "https"
	}
	if addr.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(addr.Port))
}
