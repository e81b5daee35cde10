package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"

	"example.com/sheaf/batch"
)

// Folder is the files of a batch, which its jobs call batch://, or those of a project.
type Folder struct {
	client *Client
	// root is the segments of its route.
	root []any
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
	folder = strings.TrimSuffix(folder, "/")
	if folder != "" {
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
	if batch.CodeOf(err) == batch.CodeNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	entries := entriesOf(page)
	if len(entries) == 0 {
		return nil, nil
	}
	return &entries[0], nil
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
	r := f.request(http.MethodGet, path)
	reply, err := retry(ctx, f.client.newRetrier(), func() (*http.Response, error) { return f.client.sendOnce(ctx, r) })
	if err != nil {
		return nil, err
	}
	// Only a folder's listing comes as JSON.
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	if mediaType == "application/json" {
		reply.Body.Close()
		return nil, &Error{Code: batch.CodeNotFound, Detail: batch.Quote(path) + " is a folder, not a file"}
	}
	return reply.Body, nil
}

// PutOptions says how a file is stored.
type PutOptions struct {
	// Executable makes the file executable in a job that takes it as an input.
	Executable bool
}

// Put stores or replaces a file, all or nothing. It is sent again after a transient failure only if
// content can seek, as an *os.File can.
func (f Folder) Put(ctx context.Context, path string, content io.Reader, options PutOptions) (batch.File, error) {
	r := f.request(http.MethodPut, path).flag("executable", options.Executable)
	rewind := rewinder(content)
	retrier := f.client.newRetrier()
	for {
		reader := &detachableReader{source: content}
		r.content = reader
		body, err := f.client.fetchOnce(ctx, r)
		if err == nil {
			return parseReply[batch.File](r, body)
		}
		if rewind == nil {
			return batch.File{}, err
		}
		if err := reader.detach(); err != nil {
			return batch.File{}, err
		}
		if err := retrier.wait(ctx, err); err != nil {
			return batch.File{}, err
		}
		if err := rewind(); err != nil {
			return batch.File{}, err
		}
	}
}

// rewinder returns a function that takes content back to where it is now, or nil if content cannot seek.
func rewinder(content io.Reader) func() error {
	seeker, ok := content.(io.Seeker)
	if !ok {
		return nil
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil // A pipe is an *os.File too.
	}
	return func() error {
		_, err := seeker.Seek(start, io.SeekStart)
		return err
	}
}

// Delete removes a file, or a folder and all in it, from a project's files. A batch's files go
// only with the batch.
func (f Folder) Delete(ctx context.Context, path string) error {
	return f.client.do(ctx, f.request(http.MethodDelete, strings.TrimSuffix(path, "/")))
}

// detachableReader is the body of one try. net/http may go on reading a body after the reply has
// come, which would move the offset under the next try.
type detachableReader struct {
	mu     sync.Mutex
	source io.Reader
	err    error
}

func (d *detachableReader) Read(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.source == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := d.source.Read(p)
	if !errors.Is(err, io.EOF) {
		d.err = err
	}
	return n, err
}

// detach ends all reading of the source, and returns the source's own error, if it had one.
func (d *detachableReader) detach() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.source = nil
	return d.err
}
