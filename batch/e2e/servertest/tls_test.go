package servertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch/e2e/sheaftest"
)

// selfSigned returns a certificate for loopback and its key, as PEM.
func selfSigned(t *testing.T) (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	sheaftest.Must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	sheaftest.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	sheaftest.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	certificate, key := selfSigned(t)
	_, otherKey := selfSigned(t)
	env.Vars["SHEAF_TLS_CERT"] = env.Write("cert.pem", certificate)
	wantFailure(t, env.Run("serve", "--tls-key", env.Write("other.pem", otherKey)), "does not match")

	server := env.Serve("--tls-key", env.Write("key.pem", key))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate))
	for _, http2 := range []bool{false, true} {
		c := server.Admin()
		c.Transport.TLSClientConfig, c.Transport.Protocols = &tls.Config{RootCAs: roots}, new(http.Protocols)
		c.Transport.Protocols.SetHTTP1(!http2)
		c.Transport.Protocols.SetHTTP2(http2)
		wantSubmitted(t, c, submit(t, c, "true"), "true")
	}

	old := server.Admin()
	old.Transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}
	if reply, err := old.Do("GET", "/healthz", nil); err == nil {
		t.Errorf("TLS 1.1 got %v", reply)
	}
	if plain, err := http.Get(strings.Replace(server.URL(), "https:", "http:", 1) + "/healthz"); err == nil {
		defer plain.Body.Close()
		if plain.StatusCode != http.StatusBadRequest {
			t.Errorf("plain HTTP got %s", plain.Status)
		}
	}
}
