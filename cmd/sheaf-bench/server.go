package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.com/sheaf/db/dbtest"
	"example.com/sheaf/db/dbtest/subprocess"
)

// These are the kinds of database, and the parts of the sections that measure each.
const (
	onMySQL  = "mysql"
	onSQLite = "sqlite"
)

var (
	databases     = []string{onMySQL, onSQLite}
	databaseNames = map[string]string{onMySQL: "MySQL", onSQLite: "SQLite"}
)

// server is a `sheaf serve` process with a database and a store of its own.
type server struct {
	client
	*subprocess.Process
	// database is a URL, or empty for the embedded default.
	database string
	dir      string
	cmd      *exec.Cmd
	// runsJobs is true with the local executor.
	runsJobs bool
}

// serveMySQL starts a server on an empty database. It lasts until the section ends.
func (b *bench) serveMySQL(ctx context.Context) (*server, error) {
	database, err := b.mysql.NewDatabase()
	if err != nil {
		return nil, err
	}
	return b.serve(ctx, database)
}

func (b *bench) serveOn(ctx context.Context, kind string) (*server, error) {
	if kind == onMySQL {
		return b.serveMySQL(ctx)
	}
	return b.serve(ctx, "")
}

func (b *bench) serve(ctx context.Context, database string) (*server, error) {
	return b.serveWith(ctx, "none", database)
}

// serveDefault starts a server with the default settings, to compare with a peer, and returns once it has answered.
func (b *bench) serveDefault(ctx context.Context, executor string) (*server, error) {
	s, err := b.serveWith(ctx, executor, "")
	if err != nil {
		return nil, err
	}
	s.withoutKeys = true
	_, err = s.send(ctx, http.MethodGet, "/me", nil)
	return s, err
}

func (b *bench) serveWith(ctx context.Context, executor, database string) (*server, error) {
	dir, err := os.MkdirTemp(b.dir, "server-")
	if err != nil {
		return nil, err
	}
	s := &server{client: client{token: rand.Text()}, database: database, dir: dir, runsJobs: executor == "local"}
	s.cmd = exec.Command(b.program, "serve", "--executor", executor, "--listen", "127.0.0.1:0",
		"--data-dir", dir, "--store", s.store(), "--db", database)
	// The user's own settings could point the server at real data.
	s.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SHEAF_") })
	s.cmd.Env = append(s.cmd.Env, "SHEAF_ADMIN_TOKEN="+s.token)
	return s, b.launch(ctx, s)
}

func (b *bench) launch(ctx context.Context, s *server) error {
	if err := s.start(); err != nil {
		return err
	}
	b.servers = append(b.servers, s)
	return s.await(ctx)
}

func (s *server) store() string   { return filepath.Join(s.dir, "store") }
func (s *server) logPath() string { return filepath.Join(s.dir, "log") }

func (s *server) start() error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	s.cmd.Stdout = log
	s.cmd.Stderr = log
	s.Process, err = subprocess.Start(s.cmd)
	return err
}

var greeting = regexp.MustCompile(`listening on (http://127\.0\.0\.1:\d+)\.`)

func (s *server) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		log, err := os.ReadFile(s.logPath())
		if err != nil {
			return err
		}
		if match := greeting.FindSubmatch(log); match != nil {
			s.url = string(match[1])
			return nil
		}
		select {
		case <-s.Done:
			return errors.New("the server ended as it started")
		case <-ctx.Done():
			return fmt.Errorf("waiting for the server to listen: %w", ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// stop lets a server that runs jobs shut down, so that it leaves no process, mount or cgroup behind.
func (s *server) stop() {
	if s.runsJobs {
		_ = s.Cmd.Process.Signal(syscall.SIGTERM) // This fails only if the process has already ended.
		select {
		case <-s.Done:
		case <-time.After(timeout):
		}
	}
	s.Kill()
}

func (b *bench) stopServers() {
	for _, s := range b.servers {
		s.stop()
	}
	b.servers = nil
}

// discard stops a server and drops its MySQL database, whose pages would otherwise be flushed in a later run's time.
func (b *bench) discard(ctx context.Context, s *server) error {
	s.stop()
	if !dbtest.IsMySQL(s.database) {
		return nil
	}
	_, err := b.root.ExecContext(ctx, "DROP DATABASE "+path.Base(s.database))
	return err
}

// serverLogs returns the end of the last two servers' logs, since the files will be gone when an error is read.
func (b *bench) serverLogs() (text string) {
	for _, s := range b.servers[max(0, len(b.servers)-2):] {
		log, _ := os.ReadFile(s.logPath())
		text += fmt.Sprintf("\n\na server's log ends:\n%s", log[max(0, len(log)-1000):])
	}
	return text
}

// peakMiB is the most memory that the process has had resident.
func (s *server) peakMiB() (float64, error) {
	kib, err := procKiB(fmt.Sprintf("/proc/%d/status", s.PID()), "VmHWM")
	if err != nil {
		return 0, fmt.Errorf("reading the server's VmHWM, which needs Linux: %w", err)
	}
	return kib / 1024, nil
}
