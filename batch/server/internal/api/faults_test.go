package api_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"modernc.org/sqlite"

	"example.com/sheaf/batch/server/internal/apptest"
	"example.com/sheaf/specstore"
)

var errInjected = errors.New("injected fault")

// faultyStore is a real store that fails on demand.
type faultyStore struct {
	specstore.Store
	// These fail the next call only.
	failPut, failRead atomic.Bool
	// failPuts fails every write while it is set.
	failPuts atomic.Bool
	// afterPut runs once, between the next object's write and its transaction.
	afterPut atomic.Pointer[func()]
	// beforeNextRead runs once.
	beforeNextRead atomic.Pointer[func()]
	puts           atomic.Int64
}

func (s *faultyStore) Put(ctx context.Context, key string, data []byte) error {
	s.puts.Add(1)
	if s.failPut.Swap(false) || s.failPuts.Load() {
		return errInjected
	}
	err := s.Store.Put(ctx, key, data)
	if then := s.afterPut.Swap(nil); then != nil {
		(*then)()
	}
	return err
}

func (s *faultyStore) ReadRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	if first := s.beforeNextRead.Swap(nil); first != nil {
		(*first)()
	}
	if s.failRead.Swap(false) {
		return nil, errInjected
	}
	return s.Store.ReadRange(ctx, key, offset, length)
}

// commitBreaker makes a COMMIT itself fail, after all of its transaction's statements have run.
type commitBreaker struct {
	countdown atomic.Int64
	// loseReply lets MySQL do the commit, and cuts the connection before its answer.
	loseReply atomic.Bool
}

// failNth fails the n-th commit from now.
func (b *commitBreaker) failNth(n int64) { b.countdown.Store(n) }

func (b *commitBreaker) due() bool { return b.countdown.Add(-1) == 0 }

// sqliteBreakers is by the folder of the database's file.
var sqliteBreakers sync.Map

func init() {
	sqlite.RegisterConnectionHook(func(conn sqlite.ExecQuerierContext, dsn string) error {
		location, err := url.Parse(dsn)
		if err != nil {
			return err
		}
		if b, ok := sqliteBreakers.Load(filepath.Dir(location.Path)); ok {
			conn.(sqlite.HookRegisterer).RegisterCommitHook(func() int32 {
				if b.(*commitBreaker).due() {
					return 1 // SQLite rolls back and returns an error
				}
				return 0
			})
		}
		return nil
	})
}

// newBreakableHarness has seen the default job's size, whose first use takes a commit of its own.
func newBreakableHarness(t *testing.T, dbURL string) (*harness, *commitBreaker) {
	t.Helper()
	b := new(commitBreaker)
	if path, ok := strings.CutPrefix(dbURL, "sqlite://"); ok {
		sqliteBreakers.Store(filepath.Dir(path), b)
	} else {
		dbURL = b.proxy(t, dbURL)
	}
	h := newHarness(t, dbURL, apptest.OpenDir(t, t.TempDir()))
	h.delete(h.create(oneJobBatch)).is(204)
	h.Housekeep()
	return h, b
}

// proxy returns a URL that reaches the same MySQL database through the breaker.
func (b *commitBreaker) proxy(t *testing.T, dbURL string) string {
	t.Helper()
	location, err := url.Parse(dbURL)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.relay(conn, location.Host)
		}
	}()
	return strings.Replace(dbURL, location.Host, listener.Addr().String(), 1)
}

func (b *commitBreaker) relay(sheaf net.Conn, address string) {
	defer sheaf.Close()
	mysql, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer mysql.Close()
	var losing atomic.Bool
	go func() {
		defer sheaf.Close()
		forward(sheaf, mysql, func([]byte) bool { return !losing.Load() })
	}()
	forward(mysql, sheaf, func(packet []byte) bool {
		if !bytes.HasSuffix(packet, []byte("\x03COMMIT")) || !b.due() {
			return true
		}
		losing.Store(b.loseReply.Load())
		return losing.Load()
	})
}

// forward copies until passes says no.
func forward(to io.Writer, from io.Reader, passes func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !passes(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
