package cli

import (
	"strings"
	"testing"
	"testing/iotest"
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
