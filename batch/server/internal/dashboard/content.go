package dashboard

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"net/http"
	"path"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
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
	q := app.LogQuery{BatchID: c.batchID(), JobID: c.jobID(), Attempt: int(c.number("attempt")), From: c.number("from")}
	if instance := c.optional("instance"); instance != nil {
		q.Instance = new(int(max(0, min(*instance, math.MaxInt32-1))))
	}
	log, err := c.App.Log(c.Context(), c.Caller, q, nil)
	err = cmp.Or(err, c.faults.Err())
	if err != nil {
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

// download makes sure that a browser never takes what a job wrote for a page of ours.
func (c *call) download(content app.Content, from int64, name string) error {
	length := max(0, content.Size()-from)
	if err := c.Quota.GrowTo(c.Context(), min(length, app.TransferBytes)); err != nil {
		return err
	}
	// Reading before the headers go out lets a fault of the store be told on a page.
	reader := bufio.NewReader(content.Reader(c.Context(), from))
	if _, err := reader.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	c.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	c.Header().Set("Content-Security-Policy", "sandbox")
	c.Header().Set("Content-Length", fmt.Sprint(length))
	_, err := reader.WriteTo(c.Stream(http.StatusOK, "application/octet-stream"))
	return err
}
