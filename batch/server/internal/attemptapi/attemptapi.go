// Package attemptapi has the routes by which a pod reaches the files of its attempt. Package podfiles
// defines the protocol and has its client. Start at Mount.
package attemptapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/kube/podfiles"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/httpx"
)

// requestOverheadBytes is the memory that a request takes besides its file's content.
const requestOverheadBytes = 32 << 10

// handler serves a request about one path among an attempt's files.
type handler func(c *httpx.Call, files executor.Files, path string) error

// Mount adds the routes. Each takes the token of a running attempt, and not a user's.
func Mount(router *httpx.Router) {
	// All pods together get the share of memory of one user, so they cannot crowd submissions out.
	pods := &app.Caller{User: batch.User{Name: "(attempt)"}}
	route := func(handle handler) http.HandlerFunc {
		return router.Handler(func(c *httpx.Call) error {
			c.Header().Set(podfiles.StagingHeader, "true")
			token, err := c.BearerToken()
			if err != nil {
				return err
			}
			files, err := c.App.FilesOfToken(c.Context(), token)
			if err != nil {
				return err
			}
			c.Admit(pods)
			return handle(c, files, c.Request.URL.Query().Get("path"))
		}, httpx.WriteProblem)
	}
	router.Get(podfiles.FileRoute, route(orNoContent(getFile)))
	router.Put(podfiles.FileRoute, route(putFile))
	router.Get(podfiles.StatRoute, route(orNoContent(statFile)))
	router.Get(podfiles.FolderRoute, route(listFolder))
}

// orNoContent replies 204 for a missing file. A 404 could come from anything at a mistaken server_url.
func orNoContent(handle handler) handler {
	return func(c *httpx.Call, files executor.Files, path string) error {
		err := handle(c, files, path)
		if errors.Is(err, executor.ErrNoFile) && !c.Started() {
			return c.Send(http.StatusNoContent, "application/octet-stream", nil)
		}
		return err
	}
}

func statFile(c *httpx.Call, files executor.Files, path string) error {
	file, err := files.Stat(c.Context(), path)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, podfiles.FileDetails(file))
}

func getFile(c *httpx.Call, files executor.Files, path string) error {
	file, err := files.Stat(c.Context(), path)
	if err != nil {
		return err
	}
	if err := c.Quota.GrowTo(c.Context(), requestOverheadBytes+min(file.Size, app.TransferBytes)); err != nil {
		return err
	}
	content, err := files.Open(c.Context(), path)
	if err != nil {
		return err
	}
	defer content.Close()
	reader, err := httpx.Prefetch(content, 4<<10)
	if err != nil {
		return err
	}
	c.Header().Set(podfiles.ExecutableHeader, strconv.FormatBool(file.Executable))
	_, err = reader.WriteTo(c.Stream(http.StatusOK, "application/octet-stream"))
	return err
}

func putFile(c *httpx.Call, files executor.Files, path string) error {
	details := podfiles.FileDetails{Executable: c.Request.Header.Get(podfiles.ExecutableHeader) == "true"}
	text := c.Request.URL.Query().Get("details")
	if text != "" {
		if err := json.Unmarshal([]byte(text), &details); err != nil {
			return batch.Errorf(batch.CodeInvalid, "the file's details cannot be read: %v", err)
		}
	}
	file := executor.File(details)
	file.Path = path
	if err := c.Quota.GrowTo(c.Context(), requestOverheadBytes+c.UploadBufferBytes()); err != nil {
		return err
	}
	if err := files.Put(c.Context(), file, podfiles.RetryableReader{Reader: c.Body()}); err != nil {
		return err
	}
	return c.JSON(http.StatusOK, podfiles.FileDetails(file))
}

// listFolder replies with one line of JSON for each file.
func listFolder(c *httpx.Call, files executor.Files, path string) error {
	lines := json.NewEncoder(c.Stream(http.StatusOK, "application/jsonl"))
	for file, err := range files.List(c.Context(), path) {
		if err != nil {
			return err
		}
		if err := lines.Encode(podfiles.FileDetails(file)); err != nil {
			return err
		}
	}
	return nil
}
