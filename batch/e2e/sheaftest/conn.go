package sheaftest

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// Conn is a bare connection, for a client that takes its time.
type Conn struct {
	net.Conn
	replies *bufio.Reader
}

// Dial connects to a server without TLS and sends the first part of a request.
func (c *Client) Dial(text string) *Conn {
	c.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.server.URL(), "http://"))
	Must(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(Timeout))
	_, err = io.WriteString(conn, text)
	Must(c.t, err)
	return &Conn{Conn: conn, replies: bufio.NewReader(conn)}
}

// BeginPost sends the headers of a POST, with any more that are given as "Name: value".
func (c *Client) BeginPost(path string, header ...string) *Conn {
	c.t.Helper()
	lines := append([]string{"POST " + path + " HTTP/1.1", "Host: sheaf", "Authorization: Bearer " + c.Token}, header...)
	return c.Dial(strings.Join(lines, "\r\n") + "\r\n\r\n")
}

// Reply reads the next response.
func (c *Conn) Reply() (Reply, error) {
	return readReply(http.ReadResponse(c.replies, nil))
}
