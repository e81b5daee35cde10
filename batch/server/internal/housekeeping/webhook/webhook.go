// Package webhook posts signed callbacks, and keeps them from reaching the server's own network.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.com/sheaf/batch/rules/address"
)

// Timeout bounds one delivery, redirects included.
const Timeout = 10 * time.Second

const maxRedirects = 5

// Sender is safe for concurrent use.
type Sender struct {
	client *http.Client
}

// NewSender returns a sender that connects only to the addresses that the rules allow. It uses no
// proxy, which would connect to addresses unchecked.
func NewSender(rules address.Rules) *Sender {
	transport := &http.Transport{
		DialContext:            rules.DialContext,
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: 64 << 10,
	}
	return &Sender{client: &http.Client{Timeout: Timeout, Transport: transport, CheckRedirect: checkRedirect}}
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	// 301, 302 and 303 would turn the POST into a GET with no body, which delivers nothing.
	if next.Method != http.MethodPost || len(earlier) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// Message is one callback.
type Message struct {
	URL, Secret string
	// ID is the same on every try, so that a receiver can drop repeats.
	ID   string
	Time time.Time
	Body []byte
}

// Signature is the webhook-signature header of the Standard Webhooks scheme: HMAC-SHA256 of
// "ID.TIMESTAMP.BODY", keyed by the base64 that follows "whsec_" in the secret.
func (m Message) Signature() (string, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(m.Secret, "whsec_"))
	if err != nil {
		return "", fmt.Errorf("the webhook secret: %w", err)
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%d.%s", m.ID, m.Time.Unix(), m.Body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)), nil
}

// Send posts the message, and returns nil if the receiver answered 2xx. The error is
// address.ErrRefused if the URL leads to an address that is not allowed.
func (s *Sender) Send(ctx context.Context, m Message) error {
	signature, err := m.Signature()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL, bytes.NewReader(m.Body))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Content-Type":      {"application/json"},
		"User-Agent":        {"Sheaf"},
		"Webhook-Id":        {m.ID},
		"Webhook-Timestamp": {strconv.FormatInt(m.Time.Unix(), 10)},
		"Webhook-Signature": {signature},
	}
	response, err := s.client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err // The URL is left out, because it may hold a secret.
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d", response.StatusCode)
	}
	return nil
}
