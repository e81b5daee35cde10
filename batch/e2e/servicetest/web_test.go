//go:build unix

package servicetest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
)

// TestMain lets the test program stand in for a user's server and client, when a job runs it.
func TestMain(m *testing.M) {
	switch os.Args[min(1, len(os.Args)-1)] {
	case "web":
		serveText()
	case "fetch":
		fetchAll(os.Args[2])
	default:
		sheaftest.Main(m)
	}
}

// serveText answers with $TEXT and its instance, until it is asked for /crash.
func serveText() {
	text := os.Getenv("TEXT") + "@" + os.Getenv("SHEAF_INSTANCE")
	fmt.Printf("serving %s, attempt %s\n", text, os.Getenv("SHEAF_ATTEMPT"))
	panic(http.ListenAndServe("127.0.0.1:"+os.Getenv("SHEAF_PORT_HTTP"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			os.Exit(7)
		}
		fmt.Fprint(w, text)
	})))
}

// fetchAll prints what each address of a list answers, and fails if one does not.
func fetchAll(list string) {
	for address := range strings.SplitSeq(list, ",") {
		text, err := fetch(address, "/")
		if err != nil {
			panic(err)
		}
		fmt.Println(text)
	}
}

var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: sheaftest.Timeout}

func fetch(address, path string) (string, error) {
	if host, _, _ := net.SplitHostPort(address); host != "127.0.0.1" {
		return "", fmt.Errorf("%q is no address on loopback", address)
	}
	response, err := direct.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}
