package cli

import (
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestACharacterThatArrivesInPiecesIsNotEscaped(t *testing.T) {
	var out strings.Builder
	if err := copyEscaped(&out, iotest.OneByteReader(strings.NewReader("é€😀\t\u009b\xff\x1b\n\xe2\x82"))); err != nil {
		t.Fatal(err)
	}
	if want := "é€😀\t" + `\u009b\xff\x1b` + "\n" + `\xe2\x82`; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestAProgressBarEndsOnWhatItWasLastTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		bar := &progressBar{to: &out, width: 40}
		expect := func(lines ...string) {
			t.Helper()
			time.Sleep(time.Second)
			synctest.Wait()
			if want := clearLine + strings.Join(lines, clearLine); out.String() != want {
				t.Errorf("got %q, want %q", out.String(), want)
			}
			out.Reset()
		}
		bar.show(0, 0, "read\x1b")
		bar.show(1, 2, "jobs sent")
		bar.show(1, 4, "files uploaded")
		expect(`read\x1b`, "[======                  ] 1/4 files up")

		bar.show(0, 0, "drawn")
		bar.show(0, 0, "never drawn")
		bar.clear()
		expect("drawn", "")
	})
}

func TestTheLocalServerFollowsItsVariables(t *testing.T) {
	for _, test := range []struct {
		listen, cert, url string
		getsToken         bool
	}{
		{"", "", "http://127.0.0.1:8080", true},
		{":9000", "", "http://127.0.0.1:9000", true},
		{"0.0.0.0:9000", "cert.pem", "https://127.0.0.1:9000", true},
		{"[::1]:9000", "", "http://[::1]:9000", true},
		{"sheaf.example:9000", "", "http://sheaf.example:9000", false},
	} {
		t.Setenv("SHEAF_LISTEN", test.listen)
		t.Setenv("SHEAF_TLS_CERT", test.cert)
		url := Local{Listen: "127.0.0.1:8080"}.localURL()
		if url != test.url || isLocalServer(url, url) != test.getsToken || isLocalServer(url+"1", url) {
			t.Errorf("%+v: got %s, which gets the token: %v", test, url, isLocalServer(url, url))
		}
	}
}
