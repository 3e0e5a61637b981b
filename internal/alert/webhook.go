package alert

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"stripe-provider/internal/printable"
)

// The body has only a text, since Google Chat rejects any other member. So the text itself
// must hold nothing that a chat server would act on.
var (
	// escaper escapes Slack's three control characters, and breaks mentions, URLs and Markdown
	// links. A backtick could open a block of code that takes in the console's link.
	escaper = strings.NewReplacer(
		"&", "&amp;", "<", "&lt;", ">", "&gt;",
		"@", "(at)", "://", "[:]//", "](", "] (", "`", "'",
	)
	// hostLike is made a link even without a scheme.
	hostLike = regexp.MustCompile(`[\pL\pN][\pL\pN.-]*\.\pL{2,}|\d+(\.\d+){3}|(?i:www)\.`)
)

func inert(text string) string {
	return hostLike.ReplaceAllStringFunc(escaper.Replace(printable.Lines(text)), func(host string) string { return strings.ReplaceAll(host, ".", "[.]") })
}

// Answer is what the webhook answered.
type Answer struct {
	Status int `json:"status"`
	// Body is its start, without anything that it quotes of the webhook's secret URL.
	Body       string `json:"body"`
	retryAfter time.Duration
}

type webhook struct {
	url    string
	source string // distinguishes live from test when both post to one channel
	client *http.Client
}

// post sends m once. Its errors are in our own words, since net/http's quote
// the URL and a response can too.
func (w webhook) post(ctx context.Context, m message) (Answer, error) {
	text := inert("[" + w.source + "] " + m.Text)
	if m.Link != "" {
		text += "\n" + m.Link
	}
	body, _ := json.Marshal(map[string]string{"text": text}) // of strings, so it cannot fail
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return Answer{}, errors.New("the alert webhook's URL is malformed")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		return Answer{}, errors.New("the alert webhook " + describeFailure(err))
	}
	defer func() { _ = response.Body.Close() }()
	said, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status is what counts
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	answer := Answer{response.StatusCode, fmt.Sprintf("%.300s", w.withoutURL(string(said))), time.Duration(seconds) * time.Second}
	if answer.Status/100 != 2 {
		err = fmt.Errorf("the alert webhook answered %d", answer.Status)
	}
	return answer, err
}

// urlPart is long enough to be a secret.
var urlPart = regexp.MustCompile(`[\w-]{6,}`)

func (w webhook) withoutURL(text string) string {
	for _, part := range urlPart.FindAllString(w.url, -1) {
		text = strings.ReplaceAll(text, part, "…")
	}
	return strings.Join(strings.Fields(text), " ")
}

func describeFailure(err error) string {
	var (
		dns         *net.DNSError
		certificate *tls.CertificateVerificationError
	)
	switch {
	case errors.As(err, &dns):
		return "has a host name that does not resolve"
	case errors.As(err, &certificate):
		return "has a certificate that is not trusted"
	case os.IsTimeout(err):
		return "did not answer in time"
	default:
		return "could not be reached"
	}
}
