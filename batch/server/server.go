// Package server reads the config and wires a Sheaf server together. Start at Run.
//
// The parts are under internal. The fronts (api, hailapi, dashboard and attemptapi) turn HTTP into
// calls of app, while the driver and housekeeping work in the background.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"example.com/sheaf/batch/buildinfo"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/server/internal/api"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/attemptapi"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/batch/server/internal/dashboard"
	"example.com/sheaf/batch/server/internal/driver"
	"example.com/sheaf/batch/server/internal/hailapi"
	"example.com/sheaf/batch/server/internal/housekeeping"
	"example.com/sheaf/batch/server/internal/httpx"
	"example.com/sheaf/batch/server/internal/peers"
	"example.com/sheaf/db"
)

// Options are what the flags of `sheaf serve` say. Errors name those flags.
type Options struct {
	Locations
	// Listen is the host and port to listen on.
	Listen string
	// PathPrefix, such as /sheaf, is the path under which a proxy shows the server.
	PathPrefix string
	// ConfigPath names the YAML config, or is empty for the defaults.
	ConfigPath string
	// TLSCert and TLSKey name PEM files. With both, the server speaks HTTPS.
	TLSCert, TLSKey string
	// Reload, which may be nil, has the server read those files again.
	Reload <-chan os.Signal
	// Paused holds back all background work until a check of the storage has passed.
	Paused bool

	// ExecutorName is "local", "kubernetes" or "none".
	ExecutorName string
	// Executor, if it is not nil, runs the jobs in place of the one that ExecutorName would choose.
	Executor executor.Executor
	// Cores, Memory and GPUs bound the local executor. Each is empty for what the machine has.
	Cores, Memory, GPUs string

	// LogFormat is "text" or "json".
	LogFormat string
	// Stdout gets the greeting with the server's address, and Stderr gets the log.
	Stdout, Stderr io.Writer
}

// Run serves until ctx ends, and then shuts down in order: requests, background work, storage.
func Run(ctx context.Context, options Options) error {
	log, logErr := options.logger()
	config, configErr := loadConfig(options.ConfigPath)
	certificate, tlsErr := options.loadCertificate()
	pathPrefix, prefixErr := options.pathPrefix()
	executorErr := options.applyExecutorFlags(&config.local)
	if err := errors.Join(logErr, configErr, tlsErr, prefixErr, executorErr); err != nil {
		return err
	}
	log.Info("sheaf is starting", "version", buildinfo.Version(), "commit", buildinfo.Commit())
	limitMemory(config.app.InFlightBytes)
	maxConnections, err := shareDescriptors(&config.app, log)
	if err != nil {
		return err
	}

	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()

	storage, err := options.open(ctx, true)
	if err != nil {
		return err
	}
	defer storage.close()
	self := options.describeSelf(config, listener.Addr())

	localExecutor, err := options.openLocal(&config, log)
	if err != nil {
		return err
	}
	defer closeLocal(localExecutor, log)

	application, err := options.startApp(ctx, storage, config.app, log)
	if err != nil {
		return err
	}
	jobExecutor, refusals, err := options.chooseExecutor(localExecutor, config, application.DatabaseID(), log)
	if err != nil {
		return err
	}

	registry := newRegistry(storage.db)
	peerWatcher := peers.New(storage.db, application.Store(), self, log, registry)
	defer peerWatcher.Leave()
	if err := options.joinPeers(ctx, peerWatcher, log); err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	router := httpx.NewRouter(application, httpx.Options{
		Log:          log,
		Registry:     registry,
		BodyTimeout:  config.bodyTimeout,
		Heartbeat:    config.heartbeat,
		ReplyTimeout: config.replyTimeout,
		PathPrefix:   pathPrefix,
		Stopping:     ctx,
	})
	api.Mount(router)
	hailapi.Mount(router, hailapi.Config(config.hail))
	dashboard.Mount(router, api.OpenAPI())
	attemptapi.Mount(router)
	if err := router.CheckPathPrefix(); err != nil {
		return fmt.Errorf("--path-prefix: %w", err)
	}

	// The deferred calls run in reverse, so background work has ended before the executor and the storage close.
	var background sync.WaitGroup
	defer background.Wait()
	defer stop(nil)
	background.Go(func() { watchSchema(ctx, storage.db, stop, log) })
	background.Go(func() { peerWatcher.Run(ctx) })
	disks := options.watchDisks(storage, application.Store(), config.app.MinFreeBytes, log, registry)
	background.Go(func() { disks.run(ctx) })
	if jobExecutor != nil {
		application.SetExecutor(jobExecutor.Info(), refusals)
		jobExecutor = config.hail.routeJobs(jobExecutor, application.Store())
		jobDriver := driver.New(storage.db, application.Store(), jobExecutor, config.driver, log, registry)
		background.Go(func() { jobDriver.Run(ctx) })
	}
	housekeeper := housekeeping.New(storage.db, application.Store(), config.housekeeping, log)
	background.Go(func() { housekeeper.Run(ctx) })

	background.Go(func() { certificate.reloadOn(ctx, options.Reload, log) })
	url := baseURL(listener.Addr().(*net.TCPAddr), certificate != nil) + pathPrefix
	greet(ctx, options.Stdout, application, url, options.DataDir)
	httpServer := newHTTPServer(router, certificate.tlsConfig(), config, log)
	limited := httpx.LimitConnections(listener.(*net.TCPListener), maxConnections, log)
	err = serveUntilDone(ctx, httpServer, limited, config.shutdownTimeout, log)
	return errors.Join(schemaError(ctx), err)
}

func (o Options) logger() (*slog.Logger, error) {
	switch o.LogFormat {
	case "text":
		return slog.New(slog.NewTextHandler(o.Stderr, nil)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(o.Stderr, nil)), nil
	}
	return nil, fmt.Errorf("--log-format must be text or json, not %q", o.LogFormat)
}

// startApp makes the application layer, checks that the store belongs to the database, and gives an
// empty database its administrator.
func (o Options) startApp(ctx context.Context, storage storage, config app.Config, log *slog.Logger) (*app.App, error) {
	if o.Paused {
		if err := storage.db.SetPaused(ctx, true); err != nil {
			return nil, err
		}
	}
	// The temporary folder may be read-only, as in a pod, or be memory itself.
	config.SpillDir = o.DataDir
	application, err := app.New(ctx, storage.db, storage.store, config, log)
	if err != nil {
		return nil, err
	}
	paused, err := storage.db.Paused(ctx)
	if err != nil {
		return nil, err
	}
	err = application.ClaimStore(ctx, false)
	if errors.Is(err, attemptio.ErrWrongStore) {
		const advice = "check --store, which all the servers of a database must share, " +
			"or, only if the store is lost for good, run `sheaf admin resume` to go on without them"
		return nil, fmt.Errorf("the store %s: %w; %s", o.Store, err, advice)
	}
	if err != nil {
		return nil, fmt.Errorf("the store %s: %w", o.Store, err)
	}
	if paused {
		log.Warn("background work is paused until `sheaf admin check` passes")
	}
	if err := bootstrap(ctx, application, o.DataDir); err != nil {
		return nil, err
	}
	if err := application.WarnOfMissingProjects(ctx); err != nil {
		return nil, err
	}
	return application, nil
}

// heapBallast is never touched, so it takes no memory. Between requests the heap is almost empty,
// and without the ballast the garbage collector would run after every other bunch.
var heapBallast []byte //nolint:unused // its size is its purpose

// limitMemory makes the garbage collector work harder before a burst of large requests can double the heap.
func limitMemory(inFlightBytes int64) {
	heapBallast = make([]byte, 16<<20)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(256<<20 + 4*inFlightBytes)
	}
}

// newRegistry returns a registry with the metrics of the process and of the database's connections.
func newRegistry(database *db.DB) *prometheus.Registry {
	connectionsInUse := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sheaf_db_connections_in_use",
		Help: "Database connections that are busy.",
	}, func() float64 { return float64(database.Stats().InUse) })
	connectionWait := prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "sheaf_db_connection_wait_seconds_total",
		Help: "Time spent waiting for a database connection.",
	}, func() float64 { return database.Stats().WaitDuration.Seconds() })

	build := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name:        "sheaf_build_info",
		Help:        "Always 1. Its labels give this program's version and commit.",
		ConstLabels: prometheus.Labels{"version": buildinfo.Version(), "commit": buildinfo.Commit()},
	}, func() float64 { return 1 })

	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		connectionsInUse,
		connectionWait,
		build,
	)
	return registry
}
