package webhook

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
)

// ErrRefused means that a callback leads to an address that is not allowed. Trying again will not help.
var ErrRefused = errors.New("callbacks may not go to loopback, link-local or private addresses unless the server's callbacks.allow lists them")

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

func (s *Sender) allows(addr netip.Addr) bool {
	if addr = addr.WithZone("").Unmap(); nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	holds := func(p netip.Prefix) bool { return p.Contains(addr) }
	public := addr.IsGlobalUnicast() && (addr.Is4() || holds(global6)) && !addr.IsPrivate() && !slices.ContainsFunc(notPublic, holds)
	return public || slices.ContainsFunc(s.config.Allow, holds)
}

// CheckURL refuses at once a callback whose host is a forbidden address. A name can only be
// checked when connecting, since it may resolve differently then.
func (s *Sender) CheckURL(callback string) error {
	if u, err := url.Parse(callback); err == nil {
		if addr, err := netip.ParseAddr(u.Hostname()); err == nil && !s.allows(addr) {
			return ErrRefused
		}
	}
	return nil
}

// dial connects to the very address that it checked, for the first request and for every redirect.
func (s *Sender) dial(ctx context.Context, _, hostPort string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	literal, err := netip.ParseAddr(host)
	addrs := []netip.Addr{literal}
	if err != nil {
		if addrs, err = s.config.Resolve(ctx, host); err != nil {
			if lookup, ok := errors.AsType[*net.DNSError](err); ok {
				// Users read this in the trail, so it must not name the server's resolver.
				reason := "the lookup failed"
				if lookup.IsNotFound {
					reason = "no such host"
				}
				err = fmt.Errorf("%s: %s", host, reason)
			}
			return nil, err
		}
	}
	err = fmt.Errorf("%s: %w", host, ErrRefused)
	for _, addr := range addrs {
		if s.allows(addr) {
			var conn net.Conn
			if conn, err = s.config.Dial(ctx, netip.AddrPortFrom(addr.Unmap(), uint16(port))); err == nil {
				return conn, nil
			}
		}
	}
	return nil, err
}
