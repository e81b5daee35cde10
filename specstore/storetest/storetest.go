// Package storetest gives tests a Google Cloud Storage bucket: fake-gcs-server,
// in process and on loopback.
package storetest

import (
	"strings"
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"example.com/sheaf/specstore"
)

// FakeGCS starts a server with one empty bucket, which lasts as long as the
// test. hostPort is a value for STORAGE_EMULATOR_HOST.
func FakeGCS(t testing.TB) (hostPort, bucket string) {
	t.Helper()
	// Without a Port, the server takes a free one on loopback.
	server, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http"})
	if err != nil {
		t.Fatalf("starting fake-gcs-server: %v", err)
	}
	t.Cleanup(server.Stop)
	bucket = "sheaf-test"
	server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: bucket})
	return strings.TrimPrefix(server.URL(), "http://"), bucket
}

// OpenGCS returns an empty store that reaches a server of its own through the
// real client. It sets no environment variable, so parallel tests may use it.
func OpenGCS(t testing.TB) specstore.Store {
	t.Helper()
	hostPort, bucket := FakeGCS(t)
	store, err := specstore.OpenWithEmulator(t.Context(), "gs://"+bucket+"/specs", hostPort)
	if err != nil {
		t.Fatalf("opening the store: %v", err)
	}
	t.Cleanup(func() { _ = store.Close() }) // the test may have closed it already
	return store
}
