//go:build linux || darwin

package local

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"syscall"
	"time"
)

const (
	// The ports lie below those that Linux and macOS give to outgoing connections, one of which
	// could otherwise take an instance's port between two of its runs.
	firstPort = 20000
	portCount = 10000
	// portKeptFor is how long a port waits for its instance's next run, unless all others are taken.
	portKeptFor = time.Hour
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// portAllocator records which ports belong to instances. The kernel cannot: a port is free before its
// instance listens, and between runs. The zero value is empty.
type portAllocator struct {
	mu   sync.Mutex
	uses map[uint16]portUse
}

type portUse struct {
	inUse bool
	ended time.Time
}

// reclaim takes the port of an earlier run's address, unless something else has it now.
func (b *portAllocator) reclaim(address string) (uint16, bool) {
	previous, err := netip.ParseAddrPort(address)
	if err != nil || previous.Addr() != loopback {
		return 0, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	port := previous.Port()
	if b.uses[port].inUse || !canBind(port, true) {
		return 0, false
	}
	b.markInUse(port)
	return port, true
}

// take starts its search at random, so that servers on one machine seldom meet.
func (b *portAllocator) take() (uint16, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	start := rand.IntN(portCount)
	for _, idleFor := range []time.Duration{portKeptFor, 0} {
		for i := range portCount {
			port := uint16(firstPort + (start+i)%portCount)
			use := b.uses[port]
			if !use.inUse && time.Since(use.ended) >= idleFor && canBind(port, false) {
				b.markInUse(port)
				return port, nil
			}
		}
	}
	return 0, fmt.Errorf("no port from %d to %d is free on %s", firstPort, firstPort+portCount-1, loopback)
}

func (b *portAllocator) markInUse(port uint16) {
	if b.uses == nil {
		b.uses = map[uint16]portUse{}
	}
	b.uses[port] = portUse{inUse: true}
}

func (b *portAllocator) release(ports map[string]uint16) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, port := range ports {
		b.uses[port] = portUse{ended: time.Now()}
	}
}

// canBind tries a port. With reuse, the closed connections of an earlier run do not count against it.
func canBind(port uint16, reuse bool) bool {
	// A job forked meanwhile would hold the socket until its exec, and so keep the port from its owner.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	if reuse {
		if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
			return false
		}
	}
	err = syscall.Bind(fd, &syscall.SockaddrInet4{Port: int(port), Addr: loopback.As4()})
	return err == nil
}
