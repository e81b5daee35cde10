package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/sheaf/batch"
)

// LogOptions selects a log, and a part of it.
type LogOptions struct {
	// Attempt is 0 for the latest, or, when following a job that waits, for its next.
	Attempt int
	// Instance chooses one of a service's instances, whose runs Attempt then counts.
	Instance *int
	// Follow keeps reading until the attempt ends.
	Follow bool
	// Tail, if it is not 0, leaves out all but this many bytes of what has been written so far.
	Tail int64
}

// Log opens a job's log. If the connection breaks, the reader carries on where it was.
func (c *Client) Log(ctx context.Context, batchID, jobID int64, options LogOptions) (io.ReadCloser, error) {
	ctx, stop := context.WithCancel(ctx)
	log := &logReader{client: c, ctx: ctx, stop: stop, batchID: batchID, jobID: jobID, options: options, retries: c.newRetries()}
	if err := log.open(); err != nil {
		stop()
		return nil, err
	}
	return log, nil
}

type logReader struct {
	client         *Client
	ctx            context.Context
	stop           context.CancelFunc
	batchID, jobID int64
	options        LogOptions
	retries        *retries

	body   io.ReadCloser
	offset int64
}

func (l *logReader) request() *request {
	r := get("batches", l.batchID, "jobs", l.jobID, "log").set("attempt", number(l.options.Attempt))
	if l.options.Instance != nil {
		r.set("instance", strconv.Itoa(*l.options.Instance))
	}
	switch {
	case l.options.Tail > 0:
		r.header.Set("Range", fmt.Sprintf("bytes=-%d", l.options.Tail))
	case l.options.Follow:
		r.flag("follow", true).set("offset", number(l.offset))
	case l.offset > 0:
		r.header.Set("Range", fmt.Sprintf("bytes=%d-", l.offset))
	}
	return r
}

func (l *logReader) open() error {
	for {
		reply, err := l.client.try(l.ctx, l.request())
		if err != nil {
			err = l.retries.pause(l.ctx, err)
			if err != nil {
				return err
			}
			continue
		}
		// The offset means nothing in another attempt's log.
		l.options.Attempt, _ = strconv.Atoi(reply.Header.Get("Sheaf-Attempt"))
		l.body = reply.Body
		if l.options.Tail <= 0 {
			return nil
		}
		_, _ = fmt.Sscanf(reply.Header.Get("Content-Range"), "bytes %d-", &l.offset) // absent for a whole log
		l.options.Tail = 0
		if !l.options.Follow {
			return nil
		}
		reply.Body.Close()
	}
}

func (l *logReader) Read(p []byte) (int, error) {
	for {
		n, err := l.body.Read(p)
		if n > 0 {
			l.offset, l.retries.failures = l.offset+int64(n), 0
			return n, nil // an error comes again with the next read
		}
		if err == nil || errors.Is(err, io.EOF) {
			return 0, err
		}
		l.body.Close()
		if l.options.Follow { // a job may rightly have been silent since the last fault
			l.retries.since = time.Now()
		}
		err = l.retries.pause(l.ctx, passing{fmt.Errorf("the log was cut off: %w", err)})
		if err == nil {
			err = l.open()
		}
		if err != nil {
			return 0, err
		}
	}
}

// Close ends the request, and with it a Read that waits in another goroutine.
func (l *logReader) Close() error {
	l.stop()
	return nil
}

// Folder is the files of a batch, which its jobs call batch://, or those of a project.
type Folder struct {
	client *Client
	root   []any
}

// BatchFiles returns a batch's folder.
func (c *Client) BatchFiles(batchID int64) Folder {
	return Folder{c, []any{"batches", batchID, "files"}}
}

// ProjectFiles returns a project's folder.
func (c *Client) ProjectFiles(project string) Folder {
	return Folder{c, []any{"projects", project, "files"}}
}

func (f Folder) request(method, path string) *request {
	segments := slices.Clone(f.root)
	for part := range strings.SplitSeq(path, "/") {
		segments = append(segments, part)
	}
	return newRequest(method, segments...)
}

func (f Folder) listRequest(folder string) *request {
	r := get(f.root...)
	if folder := strings.TrimSuffix(folder, "/"); folder != "" {
		r = f.request(http.MethodGet, folder)
	}
	r.path += "/"
	return r
}

// List yields the regular files under a folder, at any depth. The folder "" holds them all.
func (f Folder) List(ctx context.Context, folder string) iter.Seq2[batch.File, error] {
	first := func() *request { return f.listRequest(folder) }
	return pages(ctx, f.client, first, func(p batch.FilePage) ([]batch.File, *string) { return p.Files, p.Next })
}

// Entry is a regular file, or an empty folder or a link that a job left. Of File, those two have only a Path.
type Entry struct {
	batch.File
	IsFolder bool
	// Link is the target of a link, and otherwise "".
	Link string
}

// Entries is List with the empty folders and the links, all in the order of their paths.
func (f Folder) Entries(ctx context.Context, folder string) iter.Seq2[Entry, error] {
	first := func() *request { return f.listRequest(folder) }
	return pages(ctx, f.client, first, func(p batch.FilePage) ([]Entry, *string) { return entriesOf(p), p.Next })
}

// First returns the first of a folder's Entries, or nil if it has none or does not exist. Its cost
// does not grow with the folder.
func (f Folder) First(ctx context.Context, folder string) (*Entry, error) {
	page, err := call[batch.FilePage](ctx, f.client, f.listRequest(folder).set("limit", "1"))
	if entries := entriesOf(page); len(entries) > 0 {
		return &entries[0], nil
	}
	if batch.CodeOf(err) == batch.CodeNotFound {
		return nil, nil
	}
	return nil, err
}

func entriesOf(page batch.FilePage) []Entry {
	var entries []Entry
	for _, file := range page.Files {
		entries = append(entries, Entry{File: file})
	}
	for _, folder := range page.Folders {
		entries = append(entries, Entry{File: batch.File{Path: folder}, IsFolder: true})
	}
	for _, link := range page.Links {
		entries = append(entries, Entry{File: batch.File{Path: link.Path}, Link: link.Target})
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return entries
}

// Open starts to download a file. If the connection breaks later, Read returns an error: the file
// may have been replaced, so it is not resumed.
func (f Folder) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	for r, retries := f.request(http.MethodGet, path), f.client.newRetries(); ; {
		reply, err := f.client.try(ctx, r)
		if err != nil {
			err = retries.pause(ctx, err)
			if err != nil {
				return nil, err
			}
			continue
		}
		if kind, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type")); kind == "application/json" {
			reply.Body.Close()
			return nil, &Error{Code: batch.CodeNotFound, Detail: batch.Quote(path) + " is a folder, not a file"}
		}
		return reply.Body, nil
	}
}

// PutOptions says how a file is stored.
type PutOptions struct {
	// Executable makes it so where a job takes it as an input.
	Executable bool
}

// Put stores or replaces a file, all or nothing. It is sent again after a passing fault only if
// content can seek, as an *os.File can.
func (f Folder) Put(ctx context.Context, path string, content io.Reader, options PutOptions) (batch.File, error) {
	r := f.request(http.MethodPut, path).flag("executable", options.Executable)
	var start int64
	seeker, canSeek := content.(io.Seeker)
	if canSeek {
		var err error
		start, err = seeker.Seek(0, io.SeekCurrent)
		canSeek = err == nil // a pipe is a file too
	}
	for retries := f.client.newRetries(); ; {
		loan := &loanedReader{source: content}
		r.content = loan
		body, err := f.client.tryWhole(ctx, r)
		if err == nil {
			return parse[batch.File](r, body)
		}
		if !canSeek {
			return batch.File{}, err
		}
		if readErr := loan.end(); readErr != nil {
			return batch.File{}, readErr
		}
		err = retries.pause(ctx, err)
		if err == nil {
			_, err = seeker.Seek(start, io.SeekStart)
		}
		if err != nil {
			return batch.File{}, err
		}
	}
}

// Delete removes a file, or a folder and all in it, from a project's files. A batch's files go
// only with the batch.
func (f Folder) Delete(ctx context.Context, path string) error {
	return f.client.do(ctx, f.request(http.MethodDelete, strings.TrimSuffix(path, "/")))
}

// loanedReader lends a reader to one try. net/http may go on reading a body after the reply has
// come, which would move the offset under the next try.
type loanedReader struct {
	mu     sync.Mutex
	source io.Reader
	err    error
}

func (l *loanedReader) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.source == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := l.source.Read(p)
	if !errors.Is(err, io.EOF) {
		l.err = err
	}
	return n, err
}

// end takes the reader back, and returns its own error, if it had one.
func (l *loanedReader) end() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.source = nil
	return l.err
}
