package faulttest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

// storeProxy stands in front of fake-gcs-server and spoils uploads.
type storeProxy struct {
	addr string
	// busy is an error that the server retries by itself, and refuse one that it does not.
	busy, refuse, loseReply, stall faultTrigger
}

func startStoreProxy(t *testing.T, target string) *storeProxy {
	p := &storeProxy{}
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target})
	forward.Transport = &http.Transport{MaxIdleConnsPerHost: 32}
	// Killed servers leave requests half done, which is not worth a line in the log.
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/upload/") {
			forward.ServeHTTP(w, r)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		upload := r.Clone(context.Background())
		upload.Body = io.NopCloser(bytes.NewReader(body))
		switch {
		case p.busy.take():
			p.busy.fired.Add(1)
			http.Error(w, "try later", http.StatusServiceUnavailable)
		case p.refuse.take():
			p.refuse.fired.Add(1)
			http.Error(w, "not now", http.StatusForbidden)
		case p.loseReply.take():
			forward.ServeHTTP(httptest.NewRecorder(), upload)
			p.loseReply.fired.Add(1)
			panic(http.ErrAbortHandler)
		case p.stall.take():
			// The write lands after its sender has given up, and races with the retry.
			<-r.Context().Done()
			forward.ServeHTTP(httptest.NewRecorder(), upload)
			p.stall.fired.Add(1)
		default:
			forward.ServeHTTP(w, upload)
		}
	}))
	t.Cleanup(server.Close)
	p.addr = server.Listener.Addr().String()
	return p
}
