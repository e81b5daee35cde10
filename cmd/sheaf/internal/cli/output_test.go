package cli

import (
	"regexp"
	"slices"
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
		bar := &progressBar{to: &out, width: 41}
		// expect takes what is drawn, but a line that is drawn twice in a row only once.
		expect := func(want ...string) {
			t.Helper()
			time.Sleep(time.Second)
			synctest.Wait()
			bar.mu.Lock()
			defer bar.mu.Unlock()
			var got []string
			for _, line := range strings.Split(out.String(), "\r")[1:] {
				got = append(got, strings.Trim(strings.TrimSuffix(line, "\x1b[0K"), ` |/-\`)) // without the spinner
			}
			if got = slices.Compact(got); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			out.Reset()
		}
		bar.show(0, 0, "read\x1b")
		bar.show(2, 2, "jobs sent")
		expect(`read\x1b`, "100% [========================] (2/2) jobs sent")

		bar.show(0, 2, "files read")
		bar.show(0, 2, "overtaken")
		bar.show(1, 2, "files uploaded, in a text that is too long")
		expect("0% [                        ] (0/2) files read", "50% [============            ] (1/2) files uploaded, in a tex")

		bar.show(0, 0, "drawn")
		bar.show(0, 0, "never drawn")
		bar.clear()
		expect("drawn", "\x1b[K")
	})
}

func TestReplaceNamesEachRolloutOnce(t *testing.T) {
	var out strings.Builder
	services := []int64{5, 1, 2, 4}
	r := &replacer{session: &session{out: &out}, batchID: 7, replaced: services, rollouts: slices.Clone(services)}
	if err := r.report(); err != nil {
		t.Fatal(err)
	}
	got := regexp.MustCompile(`status 7 \d`).FindAllString(out.String(), -1)
	if want := []string{"status 7 1", "status 7 2", "status 7 4", "status 7 5"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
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
