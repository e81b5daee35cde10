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

func (v *visit) folder() app.Folder { return app.Folder{BatchID: v.batchID()} }

func downloadFile(v *visit) error {
	name := v.values.Get("path")
	content, err := v.service.File(v.ctx(), v.caller, v.folder(), name)
	if err != nil {
		return err
	}
	if content == nil {
		return batch.Errorf(batch.CodeNotFound, "%s has no file %s", v.folder(), batch.Quote(name))
	}
	return v.download(*content, 0, path.Base(name))
}

// readLog gives a script what follows ?from=, or anyone else the whole log as a file.
func readLog(v *visit) error {
	q := app.LogQuery{BatchID: v.batchID(), JobID: v.jobID(), Attempt: int(v.number("attempt")), From: v.number("from")}
	if instance := v.optional("instance"); instance != nil {
		q.Instance = new(int(max(0, min(*instance, math.MaxInt32-1))))
	}
	log, err := v.service.Log(v.ctx(), v.caller, q, nil)
	err = cmp.Or(err, v.faults.Err())
	if err != nil {
		return err
	}
	from := q.From
	if v.fromScript() {
		from = max(from, log.Size()-shownLogBytes)
		v.Header().Set("Sheaf-From", fmt.Sprint(from))
		v.Header().Set("Sheaf-Growing", fmt.Sprint(log.Growing))
	}
	return v.download(log.Content, from, fmt.Sprintf("batch-%d-job-%d.log", q.BatchID, q.JobID))
}

// download makes sure that a browser never takes what a job wrote for a page of ours.
func (v *visit) download(content app.Content, from int64, name string) error {
	length := max(0, content.Size()-from)
	if err := v.Hold().Cover(v.ctx(), min(length, app.TransferBytes)); err != nil {
		return err
	}
	// Reading before the headers go out lets a fault of the store be told on a page.
	reader := bufio.NewReader(content.Reader(v.ctx(), from))
	if _, err := reader.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	v.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	v.Header().Set("Content-Security-Policy", "sandbox")
	v.Header().Set("Content-Length", fmt.Sprint(length))
	_, err := reader.WriteTo(v.Stream(http.StatusOK, "application/octet-stream"))
	return err
}
