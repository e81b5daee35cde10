package api

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

var byteRangePattern = regexp.MustCompile(`^bytes=(\d{0,18})-(\d{0,18})$`)

// byteRange reads a Range header as the offsets from up to, but not including, to. As RFC 9110
// allows, a header that is malformed or has several ranges is ignored.
func byteRange(header string, size int64) (from, to int64, partial bool) {
	match := byteRangePattern.FindStringSubmatch(header)
	if match == nil {
		return 0, size, false
	}
	first, noFirst := strconv.ParseInt(match[1], 10, 64)
	last, noLast := strconv.ParseInt(match[2], 10, 64)
	switch {
	case noFirst != nil && noLast != nil, noLast == nil && last < first, noFirst != nil && size == 0:
		return 0, size, false
	case noFirst != nil:
		return max(0, size-last), size, true
	case noLast != nil:
		return first, size, true
	}
	return first, min(last+1, size), true
}

// sendContent answers with a file or log, or the range that was asked for.
func (c *call) sendContent(content app.Content, headers map[string]string) error {
	size, header := content.Size(), c.w.Header()
	asked := c.r.Header.Get("Range")
	if c.r.Header.Get("If-Range") != "" {
		asked = "" // no validator is given out, so none can match
	}
	from, to, partial := byteRange(asked, size)
	if partial && from >= size {
		header.Set("Content-Range", fmt.Sprintf("bytes */%d", size))
		return batch.Errorf(batch.CodeBadRange, "the range starts at or after the end, which is at %d bytes", size)
	}
	if err := c.hold.Cover(c.ctx, min(size, app.TransferBytes)); err != nil {
		return err
	}
	// A first read before the headers lets most faults of the store be told properly.
	reader := bufio.NewReaderSize(io.LimitReader(content.Reader(c.ctx, from), to-from), 64<<10)
	if _, err := reader.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	status := http.StatusOK
	if partial {
		status = http.StatusPartialContent
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, to-1, size))
	}
	header.Set("Accept-Ranges", "bytes")
	header.Set("Content-Length", strconv.FormatInt(to-from, 10))
	c.beginContent(status, headers)
	if c.r.Method == http.MethodHead {
		return nil
	}
	_, err := reader.WriteTo(c)
	return err
}

// beginContent makes sure that a browser never takes what a job wrote for a page of ours.
func (c *call) beginContent(status int, headers map[string]string) {
	for name, value := range headers {
		c.w.Header().Set(name, value)
	}
	c.w.Header().Set("Content-Security-Policy", "sandbox")
	c.writeHeader(status)
}

func logHeaders(log app.Log) map[string]string {
	return map[string]string{"Content-Type": "text/plain; charset=utf-8", "Sheaf-Attempt": strconv.Itoa(log.Attempt)}
}

func getLog(c *call) error {
	p := c.params()
	q := app.LogQuery{BatchID: p.batchID(), JobID: p.jobID(), Attempt: int(p.optional("attempt", 0, math.MaxInt32))}
	if text := c.query.Get("instance"); text == "0" {
		q.Instance = new(0)
	} else if text != "" {
		q.Instance = new(int(p.number("instance", text, math.MaxInt16)))
	}
	follow := p.flag("follow") && c.r.Method != http.MethodHead
	if offset := c.query.Get("offset"); offset != "" && !follow {
		p.failf("offset goes with follow=true; without it, use a Range header")
	} else if offset != "0" {
		q.From = p.optional("offset", 0, math.MaxInt64)
	}
	if p.err != nil {
		return p.err
	}
	if follow {
		return followLog(c, q)
	}
	log, err := c.service.Log(c.ctx, c.caller, q, nil)
	if err != nil {
		return err
	}
	return c.sendContent(log.Content, logHeaders(log))
}

// followLog streams one attempt's log to its end, waiting for the attempt to begin if need be.
func followLog(c *call, q app.LogQuery) error {
	return c.stream(func(until <-chan struct{}) (bool, error) {
		if c.status == 0 {
			now := make(chan struct{})
			close(now)
			until = now // the client should not have to wait for the headers
		}
		log, err := c.service.Log(c.ctx, c.caller, q, until)
		if err != nil {
			return false, err
		}
		q.Attempt = log.Attempt
		if c.status == 0 {
			c.w.Header().Set("X-Accel-Buffering", "no")
			c.beginContent(http.StatusOK, logHeaders(log))
		}
		n, err := io.Copy(c, log.Reader(c.ctx, q.From))
		q.From += n
		return !log.Growing, cmp.Or(err, c.body.control.Flush())
	})
}

// filePath is the path after /files/, decoded once. It is not cleaned, so that ".." is refused.
func (p *params) filePath() string {
	segments := strings.SplitN(p.r.URL.EscapedPath(), "/", 5) // "", batches or projects, which, files, the path
	text, err := url.PathUnescape(strings.TrimSuffix(strings.Join(segments[4:], ""), "/"))
	if err != nil {
		p.failf("the path cannot be read: %v", err)
	}
	return cmp.Or(text, ".")
}

func (p *params) folder() app.Folder {
	if project := p.name("project"); project != "" {
		return app.Folder{Project: project}
	}
	return app.Folder{BatchID: p.batchID()}
}

func deleteFiles(c *call) error {
	p := c.params()
	folder, name := p.folder(), p.filePath()
	if p.err != nil {
		return p.err
	}
	err := c.service.DeleteFiles(c.ctx, c.caller, folder, name)
	if err == nil {
		c.writeHeader(http.StatusNoContent)
	}
	return err
}

func getFile(c *call) error {
	p := c.params()
	folder, name, limit := p.folder(), p.filePath(), p.optional("limit", maxPageSize, maxPageSize)
	if p.err != nil {
		return p.err
	}
	if !strings.HasSuffix(c.r.URL.Path, "/") {
		content, err := c.service.File(c.ctx, c.caller, folder, name)
		if err != nil {
			return err
		}
		if content != nil {
			return c.sendContent(*content, map[string]string{"Content-Type": "application/octet-stream",
				"Content-Disposition": mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)})})
		}
	}
	return c.ok(c.service.Files(c.ctx, c.caller, folder, name, c.query.Get("cursor"), int(limit)))
}

func putFile(c *call) error {
	p := c.params()
	folder, file := p.folder(), batch.File{Path: p.filePath(), Executable: p.flag("executable")}
	switch encoding := c.r.Header.Get("Content-Encoding"); {
	case p.err != nil:
		return p.err
	case strings.HasSuffix(c.r.URL.Path, "/"):
		return batch.Errorf(batch.CodeInvalid, "the path ends in a slash; add the file's name")
	case encoding != "" && encoding != "identity":
		return batch.Errorf(batch.CodeBadEncoding, "a file is stored as it is sent, so it takes no Content-Encoding")
	case c.body.declared > c.service.Limits().FileBytes:
		return c.service.FileTooLarge()
	}
	buffered := int64(app.TransferBytes)
	if c.body.declared >= 0 {
		buffered = min(buffered, c.body.declared)
	}
	// Twice, because the buffer grows by doubling.
	if err := c.hold.Cover(c.ctx, requestOverhead+2*buffered); err != nil {
		return err
	}
	file, err := c.service.PutFile(c.ctx, c.caller, folder, file, &c.body)
	if err != nil && c.body.unfinished() && errors.Is(err, c.body.err) {
		err = c.unreadable(err, math.MaxInt64)
	}
	return c.ok(file, err)
}
