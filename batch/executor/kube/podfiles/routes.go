// Package podfiles moves a pod's files: the commands that run in the pod, and the routes through
// which they reach the batch's folder with their attempt's token.
package podfiles

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/api"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/service"
)

// Pods outlive an upgrade of the server, so these and listed may only be added to. All routes take ?path=.
// A PUT also takes ?details=, which is a listed.
const (
	fileRoute        = "/attempt/file"
	statRoute        = "/attempt/stat"
	folderRoute      = "/attempt/folder"
	executableHeader = "Sheaf-Executable"
	// stagingHeader is on every reply. It tells a pod that it has reached a server that stages outputs,
	// and not an older one that shares its address during an upgrade.
	stagingHeader = "Sheaf-Staging"
)

// requestBytes is the memory that a request takes besides its file's content.
const requestBytes = 32 << 10

// bufferedBytes is how much of a file is in memory at once. A size below 0 is not known.
func bufferedBytes(size int64) int64 {
	if size < 0 {
		return service.TransferBytes
	}
	return min(size, service.TransferBytes)
}

// listed is one line of a folder's listing.
type listed struct {
	Path       string    `json:"path"`
	Size       int64     `json:"size,omitempty"`
	Executable bool      `json:"executable"`
	Modified   time.Time `json:"modified,omitzero"`
	IsFolder   bool      `json:"is_folder,omitempty"`
	Link       string    `json:"link,omitempty"`
}

// Routes serves the files of running attempts.
func Routes(svc *service.Service) api.Guest {
	// All pods together get the share of memory of one user, so they cannot crowd submissions out.
	pods := &service.Caller{}
	pods.Name = "(attempt)"
	return func(r chi.Router, host api.Host) {
		handle := func(serve func(api.Exchange, executor.Files, string) error) http.HandlerFunc {
			return host.Handle(func(e api.Exchange) error {
				e.Header().Set(stagingHeader, "true")
				token, err := e.Bearer()
				if err != nil {
					return err
				}
				files, err := svc.FilesOfToken(e.Context(), token)
				if err != nil {
					return err
				}
				e.Admit(pods)
				return serve(e, files, e.Request().URL.Query().Get("path"))
			}, nil)
		}
		r.Get(fileRoute, handle(getFile))
		r.Put(fileRoute, handle(putFile))
		r.Get(statRoute, handle(statFile))
		r.Get(folderRoute, handle(listFolder))
	}
}

func statFile(e api.Exchange, files executor.Files, path string) error {
	file, err := files.Stat(e.Context(), path)
	if errors.Is(err, executor.ErrNoFile) {
		return sendNoFile(e)
	} else if err != nil {
		return err
	}
	return e.JSON(http.StatusOK, listed(file))
}

// sendNoFile is not a 404, which could come from anything at a mistaken server_url.
func sendNoFile(e api.Exchange) error {
	return e.Send(http.StatusNoContent, "application/octet-stream", nil)
}

func getFile(e api.Exchange, files executor.Files, path string) error {
	var content io.ReadCloser
	file, err := files.Stat(e.Context(), path)
	if err == nil {
		err = e.Hold().Cover(e.Context(), requestBytes+bufferedBytes(file.Size))
	}
	if err == nil {
		content, err = files.Open(e.Context(), path)
	}
	if errors.Is(err, executor.ErrNoFile) {
		return sendNoFile(e)
	} else if err != nil {
		return err
	}
	defer content.Close()
	// A first read before the headers lets most faults of the store be told properly.
	reader := bufio.NewReader(content)
	if _, err := reader.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	e.Header().Set(executableHeader, strconv.FormatBool(file.Executable))
	_, err = reader.WriteTo(e.Stream(http.StatusOK, "application/octet-stream"))
	return err
}

func putFile(e api.Exchange, files executor.Files, path string) error {
	details := listed{Executable: e.Request().Header.Get(executableHeader) == "true"}
	if text := e.Request().URL.Query().Get("details"); text != "" {
		if err := json.Unmarshal([]byte(text), &details); err != nil {
			return batch.Errorf(batch.CodeInvalid, "the file's details cannot be read: %v", err)
		}
	}
	file := executor.File(details)
	file.Path = path
	// Twice, because the buffer grows by doubling.
	if err := e.Hold().Cover(e.Context(), requestBytes+2*bufferedBytes(e.Request().ContentLength)); err != nil {
		return err
	}
	if err := files.Put(e.Context(), file, passingReader{e.Body()}); err != nil {
		return err
	}
	return e.JSON(http.StatusOK, listed(file))
}

func listFolder(e api.Exchange, files executor.Files, path string) error {
	lines := json.NewEncoder(e.Stream(http.StatusOK, "application/jsonl"))
	for file, err := range files.List(e.Context(), path) {
		if err == nil {
			err = lines.Encode(listed(file))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// passingReader marks the faults of a connection as worth another try.
type passingReader struct{ io.Reader }

func (r passingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = brokenConnection(err)
	}
	return n, err
}

func brokenConnection(cause error) error {
	return batch.Errorf(batch.CodeUnavailable, "the connection between the pod and the server failed").Because(cause)
}
