package faulttest

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
)

// faultTrigger makes a proxy's fault happen a chosen number of times.
type faultTrigger struct {
	// armed is how many more times the fault is to happen.
	armed atomic.Int64
	// fired is how many times it has happened.
	fired atomic.Int64
}

// take reports whether the caller is the one to make the fault happen.
func (t *faultTrigger) take() bool {
	for n := t.armed.Load(); n > 0; n = t.armed.Load() {
		if t.armed.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

// mysqlProxy passes MySQL's protocol through, and cuts connections on either side of a COMMIT.
type mysqlProxy struct {
	addr                      string
	beforeCommit, afterCommit faultTrigger
}

func startMySQLProxy(t *testing.T, target string) *mysqlProxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p := &mysqlProxy{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, target)
		}
	}()
	return p
}

func (p *mysqlProxy) relay(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	var dropReply atomic.Bool
	go func() {
		defer client.Close()
		for buffer := make([]byte, 32<<10); ; {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			if dropReply.Load() {
				// Only an OK proves that the transaction stands although its sender cannot know.
				if n > headerBytes && buffer[headerBytes] == okPacket {
					p.afterCommit.fired.Add(1)
				} else {
					p.afterCommit.armed.Add(1)
				}
				return
			}
			if _, err := client.Write(buffer[:n]); err != nil {
				return
			}
		}
	}()
	for inserted := false; ; {
		packet, err := readPacket(client)
		if err != nil {
			return
		}
		switch {
		case isQuery(packet, "START TRANSACTION"):
			inserted = false
		case isQuery(packet, "INSERT"):
			inserted = true
		case !inserted || !isQuery(packet, "COMMIT"):
		case p.beforeCommit.take():
			p.beforeCommit.fired.Add(1)
			return
		case p.afterCommit.take():
			dropReply.Store(true)
		}
		if _, err := server.Write(packet); err != nil {
			return
		}
	}
}

// A packet is a 3-byte length, a sequence number that is 0 for a new command, and a payload.
const (
	headerBytes = 4
	comQuery    = 0x03
	okPacket    = 0x00
)

func readPacket(from io.Reader) ([]byte, error) {
	packet := make([]byte, headerBytes)
	if _, err := io.ReadFull(from, packet); err != nil {
		return nil, err
	}
	packet = append(packet, make([]byte, int(packet[0])|int(packet[1])<<8|int(packet[2])<<16)...)
	_, err := io.ReadFull(from, packet[headerBytes:])
	return packet, err
}

func isQuery(packet []byte, start string) bool {
	return bytes.HasPrefix(packet[headerBytes-1:], append([]byte{0, comQuery}, start...))
}
