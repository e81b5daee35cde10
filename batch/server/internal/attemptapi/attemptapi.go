// Package attemptapi has the routes by which a pod reaches the files of its attempt.
package attemptapi

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/kube/podfiles"
	"example.com/sheaf/batch/server/internal/api"
	"example.com/sheaf/batch/server/internal/app"
)

// requestBytes is the memory that a request takes besides its file's content.
const requestBytes = 32 << 10

// bufferedBytes is how much of a file is in memory at once. A size below 0 is not known.
func bufferedBytes(size int64) int64 {
	if size < 0 {
		return app.TransferBytes
	}
	return min(size, app.TransferBytes)
}

// Routes serves the files of running attempts.
func Routes(svc *app.App) api.Guest {
	// All pods together get the share of memory of one user, so they cannot crowd submissions out.
	pods := &app.Caller{}
	pods.Name = "(attempt)"
	return func(r chi.Router, host api.Host) {
		handle := func(serve func(api.Exchange, executor.Files, string) error) http.HandlerFunc {
			return host.Handle(func(e api.Exchange) error {
				e.Header().Set(podfiles.StagingHeader, "true")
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
		r.Get(podfiles.FileRoute, handle(getFile))
		r.Put(podfiles.FileRoute, handle(putFile))
		r.Get(podfiles.StatRoute, handle(statFile))
		r.Get(podfiles.FolderRoute, handle(listFolder))
	}
}

func statFile(e api.Exchange, files executor.Files, path string) error {
	file, err := files.Stat(e.Context(), path)
	if errors.Is(err, executor.ErrNoFile) {
		return sendNoFile(e)
	} else if err != nil {
		return err
	}
	return e.JSON(http.StatusOK, podfiles.FileDetails(file))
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
	e.Header().Set(podfiles.ExecutableHeader, strconv.FormatBool(file.Executable))
	_, err = reader.WriteTo(e.Stream(http.StatusOK, "application/octet-stream"))
	return err
}

func putFile(e api.Exchange, files executor.Files, path string) error {
	details := podfiles.FileDetails{Executable: e.Request().Header.Get(podfiles.ExecutableHeader) == "true"}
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
	if err := files.Put(e.Context(), file, podfiles.RetryableReader{Reader: e.Body()}); err != nil {
		return err
	}
	return e.JSON(http.StatusOK, podfiles.FileDetails(file))
}

func listFolder(e api.Exchange, files executor.Files, path string) error {
	lines := json.NewEncoder(e.Stream(http.StatusOK, "application/jsonl"))
	for file, err := range files.List(e.Context(), path) {
		if err == nil {
			err = lines.Encode(podfiles.FileDetails(file))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
