package api_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/sheaf/batch"
)

// receiver takes callbacks, and answers them with status.
type receiver struct {
	h      *harness
	status atomic.Int64
	mu     sync.Mutex
	got    []*reply
}

// The harness's network leads this address, which is reserved for examples, to the receiver.
const publicAddress = "203.0.113.7"

func (h *harness) newReceiver(name, address string) *receiver {
	r := &receiver{h: h}
	r.status.Store(204)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // a short body fails the test's assertions
		r.mu.Lock()
		defer r.mu.Unlock()
		r.got = append(r.got, &reply{t: h.t, request: "the callback", status: 200, header: request.Header, body: body})
		w.WriteHeader(int(r.status.Load()))
	}))
	h.t.Cleanup(s.Close)
	h.network.host(name, address, s)
	return r
}

// deliver sends what is due, and wants n callbacks to have come in all.
func (r *receiver) deliver(n int) []*reply {
	r.h.t.Helper()
	r.h.must(r.h.Housekeeper.DeliverCallbacks(r.h.t.Context()))
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.got) != n {
		r.h.t.Fatalf("%d callbacks came, want %d", len(r.got), n)
	}
	return r.got
}

// endedBatch has a callback that is due.
func (h *harness) endedBatch(callback string) string {
	h.t.Helper()
	b := h.create(object{"callback": callback, "jobs": numbered(1, 1)})
	h.post(b+"/jobs/1/cancel", nil).is(200)
	return b
}

func TestCallbackIsSignedAndFiresAgainAfterARerun(t *testing.T) {
	each(t, func(h *harness) {
		to, r, ann := h.newReceiver("hooks.test", publicAddress), h.startDriver(1), h.newUser("ann", "lab")
		b := ann.create(`{"callback": "http://hooks.test/done", "jobs": [{"command": "hold"}]}`)
		running := r.await(b + "/jobs/1")
		to.deliver(0)
		running.exit(1)
		h.completed(b)
		first := to.deliver(1)[0].has(`{"state": "failure", "complete": true, "user": "ann", "counts": {"Failed": 1}}`)
		h.must(matches(theContract().doc.Components.Schemas["Batch"], first.body))

		secret := ann.get("/projects/lab").text("webhook_secret")
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		h.must(err)
		mac, now := hmac.New(sha256.New, key), strconv.FormatInt(h.Now().Unix(), 10)
		mac.Write([]byte(first.header.Get("Webhook-Id") + "." + now + "." + string(first.body)))
		first.with("Webhook-Timestamp", now).with("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		if secret == h.get("/projects/default").text("webhook_secret") {
			h.t.Error("two projects share a secret")
		}

		ann.post(b+"/rerun", nil).is(200)
		r.await(b + "/jobs/1").exit(0)
		h.completed(b)
		if second := to.deliver(2)[1].has(`{"state": "success"}`); second.header.Get("Webhook-Id") == first.header.Get("Webhook-Id") {
			h.t.Error("the second callback looks like a repeat of the first")
		}
		h.wantRows("webhooks", 0)
	})
}

func TestCallbackIsRetriedAcrossARestart(t *testing.T) {
	each(t, func(h *harness) {
		to := h.newReceiver("hooks.test", publicAddress)
		to.status.Store(500)
		b := h.endedBatch("http://hooks.test/")
		first := to.deliver(1)[0]
		h.restart()
		to.deliver(1)
		h.Advance(2 * time.Second)
		to.deliver(2)
		h.Advance(2 * time.Second)
		to.deliver(2)
		h.Advance(2 * time.Second)
		to.status.Store(200)
		to.deliver(3)[2].with("Webhook-Id", first.header.Get("Webhook-Id")).gives(200, string(first.body))
		h.Advance(day)
		to.deliver(3)
		h.get(b).lists("trail", "action", `["create", "cancel_job"]`)
	})
}

func TestCallbackIsGivenUpWithATrailEntry(t *testing.T) {
	each(t, func(h *harness) {
		to := h.newReceiver("hooks.test", publicAddress)
		to.status.Store(503)
		b := h.endedBatch("http://hooks.test/")
		h.delete(h.endedBatch("http://hooks.test/deleted")).is(204)
		for try := 1; try <= 21; try++ {
			to.deliver(min(try, 20))
			h.Advance(time.Hour)
		}
		h.get(b).has(`{"trail": [{}, {}, {"action": "callback_failed", "user": "", "detail": "20 tries failed; the last: the receiver answered 503"}]}`)
		h.Housekeep()
		h.wantRows("webhooks", 0)
	})
}

func TestServersSendEachCallbackOnce(t *testing.T) {
	each(t, func(h *harness) {
		to := h.newReceiver("hooks.test", publicAddress)
		for range 20 {
			h.endedBatch("http://hooks.test/")
		}
		var wg sync.WaitGroup
		for _, s := range []*server{h.server, h.startServer()} {
			wg.Go(func() {
				if err := s.Housekeeper.DeliverCallbacks(h.t.Context()); err != nil {
					h.t.Error(err)
				}
			})
		}
		wg.Wait()
		to.deliver(20)
	})
}

func TestCallbackToAPrivateAddressNeedsTheConfig(t *testing.T) {
	h := onSQLite(t)
	to := h.newReceiver("intranet.test", "10.1.2.3")
	h.post("/batches", `{"callback": "http://10.1.2.3/"}`).refused(batch.CodeInvalid, "callbacks.allow").at("/callback")
	b := h.endedBatch("http://intranet.test/")
	to.deliver(0)
	if last := decoded[batch.Batch](h.get(b)).Trail[2]; last.Action != batch.ActCallbackFailed || !strings.Contains(last.Detail, "callbacks.allow") || h.network.dials.Load() > 0 {
		t.Errorf("after %d dials the trail ends in %+v", h.network.dials.Load(), last)
	}

	h.Config.Callbacks.Allow = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}
	h.restart()
	h.endedBatch("http://intranet.test/")
	h.endedBatch("http://10.1.2.3/")
	to.deliver(2)
}
