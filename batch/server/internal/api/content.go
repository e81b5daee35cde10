package api

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/httpx"
)

var byteRangePattern = regexp.MustCompile(`^bytes=(\d{0,18})-(\d{0,18})$`)

// byteRange reads a Range header as the offsets from up to, but not including, to. As RFC 9110
// allows, a header that is malformed or has several ranges is ignored.
func byteRange(header string, size int64) (from, to int64, partial bool) {
	match := byteRangePattern.FindStringSubmatch(header)
	if match == nil {
		return 0, size, false
	}
	hasFirst := match[1] != ""
	hasLast := match[2] != ""
	// The pattern allows only numbers that fit, and a missing one is not used.
	first, _ := strconv.ParseInt(match[1], 10, 64)
	last, _ := strconv.ParseInt(match[2], 10, 64)
	switch {
	case hasFirst && hasLast && first <= last:
		return first, min(last+1, size), true
	case hasFirst && !hasLast:
		return first, size, true
	case !hasFirst && hasLast && size > 0: // "-N" asks for the last N bytes
		return max(0, size-last), size, true
	}
	return 0, size, false
}

// sendContent replies with a file or a log, or with the range of it that was asked for. The headers
// are sent only if the reply is not an error.
func (c *call) sendContent(content app.Content, headers map[string]string) error {
	size := content.Size()
	asked := c.Request.Header.Get("Range")
	if c.Request.Header.Get("If-Range") != "" {
		asked = "" // no validator is given out, so none can match
	}
	from, to, partial := byteRange(asked, size)
	if partial && from >= size {
		c.Header().Set("Content-Range", fmt.Sprintf("bytes */%d", size))
		return batch.Errorf(batch.CodeBadRange, "the range starts at or after the end, which is at %d bytes", size)
	}
	if err := c.Quota.GrowTo(c.Context(), min(size, app.TransferBytes)); err != nil {
		return err
	}
	reader, err := httpx.Prefetch(io.LimitReader(content.Reader(c.Context(), from), to-from), 64<<10)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if partial {
		status = http.StatusPartialContent
		c.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, to-1, size))
	}
	c.Header().Set("Accept-Ranges", "bytes")
	c.Header().Set("Content-Length", strconv.FormatInt(to-from, 10))
	c.beginContent(status, headers)
	if c.Request.Method == http.MethodHead {
		return nil
	}
	_, err = reader.WriteTo(c)
	return err
}

// beginContent begins a reply that holds what a job wrote. A browser must never take that for a
// page of ours, so it is sandboxed.
func (c *call) beginContent(status int, headers map[string]string) {
	for name, value := range headers {
		c.Header().Set(name, value)
	}
	c.Header().Set("Content-Security-Policy", "sandbox")
	c.WriteHeader(status)
}
