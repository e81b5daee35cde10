// Package address decides which network addresses the server may connect to on a user's behalf.
// Callbacks and image pulls both go through it, so that neither is a way into the server's own network.
package address

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// ErrRefused means that a host has no address that is allowed. Trying again will not help.
var ErrRefused = errors.New(
	"loopback, link-local and private addresses are refused unless the server's callbacks.allow lists them")

// dialTimeout is short, so that a dead first address leaves time for the next.
const dialTimeout = 3500 * time.Millisecond

// notPublic is what netip's own predicates leave out: "this network", shared address space,
// protocol assignments, benchmarking, the reserved range, and the IPv6 forms that carry an IPv4
// address in a way that is not checked below.
var notPublic = prefixes("0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
	"2001::/32", "2002::/16")

var (
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
	// global6 is all of IPv6 that is given out. netip counts reserved ranges as global too.
	global6 = netip.MustParsePrefix("2000::/3")
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// Rules says where connections may go. The zero value allows public addresses only.
type Rules struct {
	// Allow lists the addresses that are allowed although they are not public.
	Allow []netip.Prefix
	// Resolve and Dial replace the system's, for tests. Dial is given an address that was allowed.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, address netip.AddrPort) (net.Conn, error)
}

// Allows reports whether a connection may go to addr.
func (r Rules) Allows(addr netip.Addr) bool {
	addr = addr.WithZone("").Unmap()
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	holds := func(p netip.Prefix) bool { return p.Contains(addr) }
	global := addr.IsGlobalUnicast() && (addr.Is4() || holds(global6))
	public := global && !addr.IsPrivate() && !slices.ContainsFunc(notPublic, holds)
	return public || slices.ContainsFunc(r.Allow, holds)
}

// CheckURL refuses a URL whose host is a forbidden address. A name can only be checked when
// connecting, since it may resolve differently then.
func (r Rules) CheckURL(text string) error {
	parsed, err := url.Parse(text)
	if err != nil {
		return nil //nolint:nilerr // What is no URL has no host to refuse.
	}
	addr, err := netip.ParseAddr(parsed.Hostname())
	if err == nil && !r.Allows(addr) {
		return ErrRefused
	}
	return nil
}

// DialContext connects to the very address that it checked, since a name may resolve differently
// each time. It suits an http.Transport, which must then have no proxy: a proxy would connect to
// addresses unchecked.
func (r Rules) DialContext(ctx context.Context, _, hostPort string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	addrs, err := r.lookUp(ctx, host)
	if err != nil {
		return nil, err
	}
	failure := fmt.Errorf("%s: %w", host, ErrRefused)
	for _, addr := range addrs {
		if !r.Allows(addr) {
			continue
		}
		conn, err := r.dial(ctx, netip.AddrPortFrom(addr.Unmap(), uint16(port)))
		if err == nil {
			return conn, nil
		}
		failure = err
	}
	return nil, failure
}

func (r Rules) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	literal, err := netip.ParseAddr(host)
	if err == nil {
		return []netip.Addr{literal}, nil
	}
	addrs, err := r.resolve(ctx, host)
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		// Users read this error, so it must not name the server's resolver.
		if lookup.IsNotFound {
			return nil, fmt.Errorf("%s: no such host", host)
		}
		return nil, fmt.Errorf("%s: the lookup failed", host)
	}
	return addrs, err
}

func (r Rules) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if r.Resolve != nil {
		return r.Resolve(ctx, host)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (r Rules) dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if r.Dial != nil {
		return r.Dial(ctx, to)
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	return dialer.DialContext(ctx, "tcp", to.String())
}
