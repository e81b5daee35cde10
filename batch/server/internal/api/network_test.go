package api_test

import (
	"context"
	"errors"
	"net"
	"net/http/httptest"
	"net/netip"
	"sync"
	"sync/atomic"

	"example.com/sheaf/batch/rules/address"
)

// network stands in for the resolver and the dialer of every harness, so that no callback can
// reach anything but a test's own server.
type network struct {
	names, servers sync.Map
	dials          atomic.Int64
}

func (n *network) config() address.Rules {
	return address.Rules{
		Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
			if addr, ok := n.names.Load(host); ok {
				return []netip.Addr{addr.(netip.Addr)}, nil
			}
			return nil, errors.New("no such host")
		},
		Dial: func(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
			n.dials.Add(1)
			if s, ok := n.servers.Load(address.Addr()); ok {
				return new(net.Dialer).DialContext(ctx, "tcp", s.(*httptest.Server).Listener.Addr().String())
			}
			return nil, errors.New("no route to host")
		},
	}
}

// host makes a name resolve to an address, at which a server seems to listen.
func (n *network) host(name, address string, s *httptest.Server) {
	n.names.Store(name, netip.MustParseAddr(address))
	n.servers.Store(netip.MustParseAddr(address), s)
}
