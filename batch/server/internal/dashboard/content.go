package dashboard

import (
	"fmt"
	"math"
	"mime"
	"net/http"
	"path"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/httpx"
)

// shownLogBytes is how much of a log's end a page gets at once.
const shownLogBytes = 256 << 10

func (c *call) folder() app.Folder { return app.Folder{BatchID: c.batchID()} }

func downloadFile(c *call) error {
	name := c.values.Get("path")
	content, err := c.App.File(c.Context(), c.Caller, c.folder(), name)
	if err != nil {
		return err
	}
	if content == nil {
		return batch.Errorf(batch.CodeNotFound, "%s has no file %s", c.folder(), batch.Quote(name))
	}
	return c.download(*content, 0, path.Base(name))
}

// readLog gives a script what follows ?from=, or anyone else the whole log as a file.
func readLog(c *call) error {
	q := app.LogQuery{
		BatchID: c.batchID(),
		JobID:   c.jobID(),
		Attempt: int(c.number("attempt")),
		From:    c.number("from"),
	}
	instance := c.optionalNumber("instance")
	if instance != nil {
		q.Instance = new(int(max(0, min(*instance, math.MaxInt32-1))))
	}
	log, err := c.App.Log(c.Context(), c.Caller, q, nil)
	if err != nil {
		return err
	}
	if err := c.faults.Err(); err != nil {
		return err
	}
	from := q.From
	if c.fromScript() {
		from = max(from, log.Size()-shownLogBytes)
		c.Header().Set("Sheaf-From", fmt.Sprint(from))
		c.Header().Set("Sheaf-Growing", fmt.Sprint(log.Growing))
	}
	return c.download(log.Content, from, fmt.Sprintf("batch-%d-job-%d.log", q.BatchID, q.JobID))
}

// download replies with content from an offset on. It goes as a sandboxed attachment, because a
// browser must never take what a job wrote for a page of ours.
func (c *call) download(content app.Content, from int64, name string) error {
	length := max(0, content.Size()-from)
	if err := c.Quota.GrowTo(c.Context(), min(length, app.TransferBytes)); err != nil {
		return err
	}
	reader, err := httpx.Prefetch(content.Reader(c.Context(), from), 4<<10)
	if err != nil {
		return err
	}
	c.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	c.Header().Set("Content-Security-Policy", "sandbox")
	c.Header().Set("Content-Length", fmt.Sprint(length))
	_, err = reader.WriteTo(c.Stream(http.StatusOK, "application/octet-stream"))
	return err
}
