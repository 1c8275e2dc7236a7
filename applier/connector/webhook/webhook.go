// Package webhook posts messages to an HTTP endpoint, as signed JSON arrays, one request at a time.
// Only a 2xx reply confirms them, so a receiver may get a message twice but never misses one.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/internal/clock"
)

// The headers of a request.
const (
	headerJob       = "X-Binraft-Job"
	headerEpoch     = "X-Binraft-Epoch"
	headerTimestamp = "X-Binraft-Timestamp"
	headerSignature = "X-Binraft-Signature"
)

const (
	// A request has at most maxMessages, and passes maxBytes only with a single message.
	maxMessages = 1000
	maxBytes    = 512 << 10

	requestTimeout = 30 * time.Second
	attempts       = 5
	firstPause     = 100 * time.Millisecond
	longestPause   = 5 * time.Minute
	maxReplyBytes  = 64 << 10
)

// Connectors returns the connectors of http:// and https://.
func Connectors() []endpoint.Connector {
	plain := endpoint.Connector{
		Scheme: "http", Title: "a webhook", TargetKeys: []string{"secret"},
		Syntax: endpoint.Syntax{DefaultPort: "80", OneHost: true, OpaquePath: true},
		Can:    endpoint.Capabilities{Changes: true, Messages: true},
		OpenWriter: func(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
			w, err := Open(ctx, settings)
			return endpoint.WriterParts{Writer: w, Remove: w.Remove}, err
		},
	}
	secure := plain
	secure.Scheme, secure.Syntax.DefaultPort = "https", "443"
	return []endpoint.Connector{plain, secure}
}

type sink struct {
	settings endpoint.WriterSettings
	client   *http.Client
}

// Open returns the writer of a webhook. It sends nothing yet.
func Open(ctx context.Context, settings endpoint.WriterSettings) (*message.Writer, error) {
	if _, err := url.Parse(settings.URL.Raw); err != nil {
		return nil, fmt.Errorf("the URL of webhook %s is malformed: percent-encode its special characters", settings.URL)
	}
	if settings.Claim != nil {
		if err := settings.Claim.AwaitSole(ctx); err != nil {
			return nil, err
		}
	}
	client := &http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(),
		Timeout:   requestTimeout,
		// A redirect would drop the body, or hand it to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return message.NewWriter(&sink{settings: settings, client: client}, message.OptionsOf(settings))
}

func (s *sink) Send(ctx context.Context, messages []message.Message) error {
	for len(messages) > 0 {
		n, size := 1, len(messages[0].Value)+len("[]")
		for ; n < min(len(messages), maxMessages) && size+len(messages[n].Value) < maxBytes; n++ {
			size += len(messages[n].Value) + len(",")
		}
		// The transport may still read a body after its reply has come, so none is reused.
		body := append(make([]byte, 0, size), '[')
		for i := range n {
			body = append(append(body, messages[i].Value...), ',')
		}
		body[len(body)-1] = ']'
		if err := s.deliver(ctx, body); err != nil {
			return fmt.Errorf("webhook %s: %w", s.settings.URL, err)
		}
		messages = messages[n:]
	}
	return nil
}

// deliver retries a request a few times. After that its error is retryable, and the job resumes from its checkpoint.
func (s *sink) deliver(ctx context.Context, body []byte) error {
	for attempt, pauses := 1, clock.Backoff(firstPause, longestPause); ; attempt++ {
		asked, err := s.post(ctx, body)
		if !endpoint.IsRetryable(err) {
			return err
		} else if attempt == attempts {
			return errors.Join(clock.Sleep(ctx, asked), err)
		}
		wait := max(pauses.NextBackOff(), asked)
		s.settings.Log.Warnf("webhook %s: %v; trying again in %v", s.settings.URL, err, wait)
		if err := clock.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// post makes one request, and returns how long the receiver asks to wait.
// Its errors hold neither the URL nor the reply, which may repeat the URL.
func (s *sink) post(ctx context.Context, body []byte) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.settings.URL.Raw, bytes.NewReader(body))
	if err != nil {
		return 0, withoutURL(err)
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "binraft")
	request.Header.Set(headerJob, url.PathEscape(s.settings.Job))
	request.Header.Set(headerEpoch, strconv.FormatInt(s.settings.Epoch, 10))
	request.Header.Set(headerTimestamp, timestamp)
	if secret := s.settings.Options.Secret; secret != "" {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(timestamp + "."))
		mac.Write(body)
		request.Header.Set(headerSignature, "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	if s.settings.Claim != nil {
		if err := s.settings.Claim.Check(ctx); err != nil {
			return 0, err
		}
	}
	reply, err := s.client.Do(request)
	if err != nil {
		if ctx.Err() != nil {
			return 0, ctx.Err()
		} else if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return 0, fmt.Errorf("%w: add its authority to the system's trusted certificates", withoutURL(err))
		}
		return 0, endpoint.Retryable(withoutURL(err))
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, maxReplyBytes) // only so that the connection can be used again

	code := reply.StatusCode
	answer := fmt.Errorf("it answered %d %s", code, http.StatusText(code))
	switch {
	case code/100 == 2:
		return 0, nil
	case code/100 == 5 || code == http.StatusRequestTimeout || code == http.StatusTooManyRequests:
		return retryAfter(reply.Header.Get("Retry-After"), time.Now()), endpoint.Retryable(answer)
	case code/100 == 3:
		return 0, fmt.Errorf("%w, and redirects are not followed: put the final URL in the job file", answer)
	}
	return 0, fmt.Errorf("%w to %d bytes: mend the receiver, the URL or the secret, and run the job again", answer, len(body))
}

// withoutURL drops the URL, which may hold a token, from an error of net/http.
func withoutURL(err error) error {
	if wrapped, is := errors.AsType[*url.Error](err); is {
		return wrapped.Err
	}
	return err
}

// retryAfter reads seconds or a date, and gives 0 for anything else.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longestPause)
	} else if date, err := http.ParseTime(header); err == nil {
		return min(max(date.Sub(now), 0), longestPause)
	}
	return 0
}

// Confirm has nothing to wait for: Send returns only after a 2xx.
func (*sink) Confirm(context.Context) error { return nil }

func (s *sink) Close() { s.client.CloseIdleConnections() }
