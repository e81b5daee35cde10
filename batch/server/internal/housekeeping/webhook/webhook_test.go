package webhook_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch/rules/address"
	"example.com/sheaf/batch/server/internal/housekeeping/webhook"
)

// These addresses are reserved for examples.
const public, public6 = "203.0.113.7", "2001:db8::7"

// network is a sender whose every connection goes to one test server, whatever address it asked for.
type network struct {
	*webhook.Sender
	address.Rules
	t  *testing.T
	mu sync.Mutex
	// names has the answers to each lookup of a name in turn.
	names             map[string][]string
	dialled, received []string
}

func newNetwork(t *testing.T, allow ...netip.Prefix) *network {
	n := &network{t: t, names: map[string][]string{}}
	server := httptest.NewServer(n)
	t.Cleanup(server.Close)
	n.Rules = address.Rules{Allow: allow, Resolve: n.resolve, Dial: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.dialled = append(n.dialled, to.Addr().String()); to.Port() != 80 {
			return nil, errors.New("connection refused")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}}
	n.Sender = webhook.NewSender(n.Rules)
	return n
}

func (n *network) resolve(_ context.Context, host string) (addrs []netip.Addr, _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.names[host]) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: host, Server: "10.0.0.2:53", IsNotFound: true}
	}
	for text := range strings.FieldsSeq(n.names[host][0]) {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	n.names[host] = n.names[host][1:]
	return addrs, nil
}

func (n *network) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/307":
		http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusTemporaryRedirect)
	case "/302":
		http.Redirect(w, r, "/", http.StatusFound)
	case "/loop":
		http.Redirect(w, r, "/loop", http.StatusPermanentRedirect)
	default:
		body, _ := io.ReadAll(r.Body) // a short body fails the test's assertions
		n.mu.Lock()
		defer n.mu.Unlock()
		n.received = append(n.received, r.Method+" "+string(body))
	}
}

func (n *network) send(to string) error {
	return n.Send(n.t.Context(), webhook.Message{URL: to, Secret: "whsec_c2VjcmV0", ID: "id", Body: []byte("{}")})
}

func (n *network) want(deliveries int, dialled ...string) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Equal(n.dialled, dialled) || !slices.Equal(n.received, slices.Repeat([]string{"POST {}"}, deliveries)) {
		n.t.Errorf("dialled %q and received %q; want %q and %d deliveries", n.dialled, n.received, dialled, deliveries)
	}
}

func urlOf(ip string) string {
	return (&url.URL{Scheme: "http", Host: net.JoinHostPort(ip, "80"), Path: "/"}).String()
}

func redirectTo(to string) string { return urlOf(public) + "307?to=" + url.QueryEscape(to) }

func TestSignatureMatchesOpenSSL(t *testing.T) {
	// printf 'id.1700000000.{"a":1}' | openssl dgst -sha256 -hmac secret -binary | base64
	const want = "v1,3CH39uZxMTTZBV9mdW9gtiSAvyyKNbQXkIxpNKFkcco="
	m := webhook.Message{Secret: "whsec_c2VjcmV0", ID: "id", Time: time.Unix(1700000000, 0), Body: []byte(`{"a":1}`)}
	if got, err := m.Signature(); got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAddressesThatAreNotPublicAreNeverDialled(t *testing.T) {
	for _, ip := range []string{
		"127.0.0.1", "127.9.9.9", "0.0.0.0", "0.1.2.3", "10.1.2.3", "172.16.0.9", "172.31.0.9", "192.168.7.7", "169.254.7.7", "100.64.7.7",
		"198.18.7.7", "224.0.7.7", "255.255.255.255", "::1", "::", "fe80::7", "fe80::7%eth0", "fd12::7", "fec0::7", "ff02::7",
		"::ffff:127.0.0.1", "::ffff:10.1.2.3", "::ffff:169.254.7.7", "::10.1.2.3", "::ffff:0:10.1.2.3", "64:ff9b::10.1.2.3", "64:ff9b:1::7", "2002:a01:203::7", "2001::7",
	} {
		t.Run(ip, func(t *testing.T) {
			n := newNetwork(t)
			n.names["inside.test"] = []string{ip, ip}
			for way, err := range map[string]error{
				"at submission": n.CheckURL(urlOf(ip)), "directly": n.send(urlOf(ip)), "by name": n.send("https://inside.test/"),
				"by redirect": n.send(redirectTo(urlOf(ip))), "by redirect to a name": n.send(redirectTo("http://inside.test/")),
			} {
				if !errors.Is(err, address.ErrRefused) {
					t.Errorf("%s: %v", way, err)
				}
			}
			n.want(0, public, public)
		})
	}
}

func TestPublicAndAllowedAddressesAreReached(t *testing.T) {
	for ip, dialled := range map[string]string{
		public: public, public6: public6, "::ffff:" + public: public, "64:ff9b::" + public: "64:ff9b::cb00:7107",
		"10.1.2.3": "10.1.2.3", "::ffff:10.1.2.3": "10.1.2.3", "::1": "::1",
	} {
		n := newNetwork(t, netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("::1/128"))
		n.names["hooks.test"] = []string{ip}
		if err := errors.Join(n.CheckURL(urlOf(ip)), n.send(urlOf(ip)), n.send(redirectTo("http://hooks.test/"))); err != nil {
			t.Errorf("%s: %v", ip, err)
		}
		if err := n.send(urlOf("10.2.0.1")); !errors.Is(err, address.ErrRefused) {
			t.Errorf("an address beside the allowed ones: %v", err)
		}
		n.want(2, dialled, public, dialled)
	}
}

func TestOnlyTheAddressThatWasCheckedIsDialled(t *testing.T) {
	n := newNetwork(t)
	n.names["shifty.test"] = []string{"10.1.2.3 " + public, "127.0.0.1"}
	if first, second := n.send("http://shifty.test/"), n.send("http://shifty.test/"); first != nil || !errors.Is(second, address.ErrRefused) {
		t.Errorf("got %v, then %v", first, second)
	}
	n.want(1, public)
}

func TestOtherFailuresMayBeRetriedAndRevealNothing(t *testing.T) {
	n := newNetwork(t)
	n.names["down.test"] = []string{public + " 10.1.2.3"}
	for to, want := range map[string]string{
		urlOf(public) + "302": "the receiver answered 302", urlOf(public) + "loop": "the receiver answered 308",
		"http://down.test:81/?token=secret": "connection refused", "http://absent.test/": "absent.test: no such host",
	} {
		if err := n.send(to); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %q", to, err, want)
		}
	}
}
