package driver_test

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync/atomic"
)

// proxy passes MySQL's protocol through, with faults.
type proxy struct {
	url string
	// cut makes every statement fail before it reaches MySQL.
	cut atomic.Bool
	// Of the next commits that change jobs or services, loseCommits never arrive, and loseReplies go unanswered.
	loseCommits, loseReplies atomic.Int64
}

func take(n *atomic.Int64) bool {
	left := n.Load()
	return left > 0 && n.CompareAndSwap(left, left-1)
}

func (h harness) startProxy() *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.must(err)
	h.test.Cleanup(func() { _ = listener.Close() })
	location, err := url.Parse(h.DatabaseURL)
	h.must(err)
	target := location.Host
	location.Host = listener.Addr().String()
	p := &proxy{url: location.String()}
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

func (p *proxy) relay(client net.Conn, target string) {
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
			if err != nil || dropReply.Load() {
				return
			}
			if _, err := client.Write(buffer[:n]); err != nil {
				return
			}
		}
	}()
	for changedJobs := false; ; {
		packet, err := readPacket(client)
		switch {
		case err != nil || p.cut.Load():
			return
		case isQuery(packet, "START TRANSACTION"):
			changedJobs = false
		case bytes.Contains(packet, []byte("UPDATE jobs")), bytes.Contains(packet, []byte("INSERT INTO services")):
			changedJobs = true
		case !changedJobs || !isQuery(packet, "COMMIT"):
		case take(&p.loseCommits):
			return
		case take(&p.loseReplies):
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
