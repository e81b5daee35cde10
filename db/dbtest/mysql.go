package dbtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
)

// patience bounds each start and stop. Crash recovery on a busy machine is slow.
const patience = 2 * time.Minute

var errPortTaken = errors.New("the port is taken")

// MySQL is a private server on loopback, whose root user has no password. It is
// safe for concurrent use.
type MySQL struct {
	program string
	dir     string
	flags   []string
	port    int

	mu      sync.Mutex
	process *process // the latest; it may have ended
}

// StartMySQL makes a new server's files in dir and returns once it accepts
// connections. It has MySQL's durable defaults unless flags change them. The
// caller must Stop or Kill it, and remove dir.
func StartMySQL(dir string, flags ...string) (*MySQL, error) {
	program, err := installedMySQL()
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	m := &MySQL{program: program, dir: dir, flags: flags}
	if err := m.initialize(); err != nil {
		return nil, err
	}
	// Someone else may take a free port before mysqld binds it.
	for range 5 {
		m.port, err = freePort()
		if err == nil {
			err = m.start()
		}
		if !errors.Is(err, errPortTaken) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// freePort looks below the range that systems give to outgoing connections, so
// that no client takes the port while the server is down for a Restart.
func freePort() (port int, err error) {
	for range 100 {
		port = 10000 + mathrand.IntN(20000)
		var listener net.Listener
		listener, err = net.Listen("tcp", loopback(port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("finding a free port: %w", err)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func (m *MySQL) path(name string) string { return filepath.Join(m.dir, name) }

func (m *MySQL) launch(modeFlags ...string) (*process, error) {
	args := []string{
		"--no-defaults", // must come first
		"--datadir=" + m.path("data"),
		"--tmpdir=" + m.path("tmp"),
		"--pid-file=" + m.path("mysqld.pid"),
		"--socket=mysqld.sock", // in datadir; a whole path may exceed a socket's 104 bytes
		"--bind-address=127.0.0.1",
		"--loose-mysqlx=OFF",
		"--secure-file-priv=NULL", // a package's default folder may be closed to us
	}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return startProcess(m.program, slices.Concat(args, m.flags, modeFlags), m.path("mysqld.log"))
}

func (m *MySQL) initialize() error {
	if err := os.MkdirAll(m.path("tmp"), 0o700); err != nil {
		return err
	}
	p, err := m.launch("--initialize-insecure")
	if err != nil {
		return err
	}
	if err := p.waitOrKill(patience); err != nil {
		return fmt.Errorf("initialising mysqld: %w\n%s", err, p.output())
	}
	return nil
}

func (m *MySQL) start() error {
	// After a kill this names a dead process, whose id another may have by now.
	if err := os.RemoveAll(m.path("data/mysqld.sock.lock")); err != nil {
		return err
	}
	p, err := m.launch("--port=" + strconv.Itoa(m.port))
	if err != nil {
		return err
	}
	m.process = p
	deadline := time.After(patience)
	// Only the log tells our server from another that has won the port.
	for !strings.Contains(p.output(), "ready for connections") {
		select {
		case <-p.ended:
			output := p.output()
			if strings.Contains(output, "Bind on TCP/IP port") {
				return fmt.Errorf("starting mysqld on %s: %w", m.Addr(), errPortTaken)
			}
			return fmt.Errorf("mysqld ended as it started:\n%s", output)
		case <-deadline:
			p.kill()
			return fmt.Errorf("mysqld was not ready after %v:\n%s", patience, p.output())
		case <-time.After(20 * time.Millisecond):
		}
	}
	if err := m.exec("DO 1"); err != nil {
		p.kill()
		return fmt.Errorf("connecting to mysqld: %w\n%s", err, p.output())
	}
	return nil
}

// exec uses a new connection each time, so that none outlives a Restart.
func (m *MySQL) exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := sql.Open("mysql", DSN(m.url("")))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.ExecContext(ctx, statement)
	return err
}

func (m *MySQL) url(database string) string {
	return "mysql://root@" + m.Addr() + "/" + database
}

// Addr returns the server's host and port, which Restart keeps.
func (m *MySQL) Addr() string { return loopback(m.port) }

// PID returns the id of the server's latest process.
func (m *MySQL) PID() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.process.cmd.Process.Pid
}

// Kill sends SIGKILL, if the server is running, and waits for it to end.
func (m *MySQL) Kill() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.process.kill()
}

// Stop shuts the server down cleanly, if it is running, and leaves its files.
func (m *MySQL) Stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop()
}

func (m *MySQL) stop() {
	// Neither error matters: one way or another, the process has ended.
	_ = m.process.cmd.Process.Signal(syscall.SIGTERM)
	_ = m.process.waitOrKill(patience)
}

// Restart starts the server again on the same port and data, stopping it first
// if it is running.
func (m *MySQL) Restart() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop()
	return m.start()
}

// NewDatabase creates an empty database and returns its mysql:// URL.
func (m *MySQL) NewDatabase() (url string, err error) {
	name := "test_" + strings.ToLower(rand.Text()[:12])
	if err := m.exec("CREATE DATABASE " + name); err != nil {
		return "", fmt.Errorf("creating a database: %w", err)
	}
	return m.url(name), nil
}

// DSN turns a URL from this package into a name for sql.Open("mysql", …).
func DSN(url string) string {
	config := mysql.NewConfig()
	config.User, config.Net = "root", "tcp"
	config.Addr, config.DBName, _ = strings.Cut(strings.TrimPrefix(url, "mysql://root@"), "/")
	return config.FormatDSN()
}
