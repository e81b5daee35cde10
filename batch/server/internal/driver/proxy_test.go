package driver_test

import (
	"bytes"
	"net/url"
	"sync/atomic"

	"example.com/sheaf/db/dbtest"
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
	location, err := url.Parse(h.DatabaseURL)
	h.must(err)
	p := &proxy{}
	location.Host = dbtest.Proxy{NewJudge: p.newJudge}.Start(h.test, location.Host)
	p.url = location.String()
	return p
}

func (p *proxy) newJudge() func(dbtest.Packet) dbtest.Fault {
	changedJobs := false
	return func(packet dbtest.Packet) dbtest.Fault {
		switch {
		case p.cut.Load():
			return dbtest.LoseRequest
		case packet.IsQuery("START TRANSACTION"):
			changedJobs = false
		case bytes.Contains(packet, []byte("UPDATE jobs")), bytes.Contains(packet, []byte("INSERT INTO services")):
			changedJobs = true
		case !changedJobs || !packet.IsQuery("COMMIT"):
		case take(&p.loseCommits):
			return dbtest.LoseRequest
		case take(&p.loseReplies):
			return dbtest.LoseReply
		}
		return dbtest.NoFault
	}
}
