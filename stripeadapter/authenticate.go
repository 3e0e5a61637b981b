package stripeadapter

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"stripe-provider/contract"
)

var (
	errSignature = contract.Errorf(contract.CredentialsRejected, "The signature is missing, stale or wrong.")
	errBearer    = contract.Errorf(contract.CredentialsRejected, "The bearer token is missing or wrong.")
)

// authenticator decides whether a request is Chargeless's. It never reads a forwarded
// header, which anyone can send.
type authenticator struct {
	secrets []string
	bearers [][sha256.Size]byte // digests, so that comparing hides the length too
	hosts   []string            // as PUBLIC_URL gives it; none means the request's own
	prefix  string
	now     func() time.Time
}

func newAuthenticator(cfg Config) authenticator {
	a := authenticator{secrets: cfg.SigningSecrets, now: cfg.Now}
	for _, token := range cfg.BearerTokens {
		a.bearers = append(a.bearers, sha256.Sum256([]byte(token)))
	}
	if u := cfg.PublicURL; u != nil {
		a.hosts, a.prefix = []string{u.Host}, strings.TrimRight(u.EscapedPath(), "/")
		// Some HTTP clients drop a default port from Host, and some keep it.
		if u.Scheme == "https" && u.Port() == "443" {
			a.hosts = append(a.hosts, strings.TrimSuffix(u.Host, ":443"))
		}
	}
	return a
}

// route is r's path as sent, less the base path if no proxy has stripped it.
func (a authenticator) route(r *http.Request) string {
	path, _, _ := strings.Cut(r.RequestURI, "?")
	if !strings.HasPrefix(path, "/") {
		path = r.URL.EscapedPath()
	}
	rest, found := strings.CutPrefix(path, a.prefix)
	if !found || !strings.HasPrefix(rest, "/") {
		return path
	}
	// Under a base path such as /v1, a stripped path starts with it too.
	if isOurRoute(path) && !isOurRoute(rest) {
		return path
	}
	return rest
}

func isOurRoute(path string) bool {
	return strings.HasPrefix(path, "/v1/") || strings.HasPrefix(path, "/webhooks/") || path == "/healthz" || path == "/readyz"
}

// verify returns the body of r, whose URL is its route, once it has verified it.
func (a authenticator) verify(r *http.Request) ([]byte, error) {
	m := contract.Message{
		Timestamp:      r.Header.Get(contract.HeaderTimestamp),
		Method:         r.Method,
		Path:           a.prefix + r.URL.Path,
		IdempotencyKey: r.Header.Get(contract.HeaderKey),
	}
	hosts := a.hosts
	if hosts == nil {
		hosts = []string{r.Host}
	}
	signature, now := r.Header.Get(contract.HeaderSignature), a.now()

	// The body of an unsigned or stale request is not worth reading.
	err := contract.CheckFresh(m.Timestamp, signature, now)
	if err == nil {
		if m.Body, err = contractBody.read(r); err != nil {
			return nil, err
		}
		for _, m.Host = range hosts {
			err = m.Verify(signature, a.secrets, now)
			if err == nil {
				break
			}
		}
	}
	switch {
	case err != nil:
		return nil, withCause(errSignature, fmt.Errorf("%w; host %.100s, path %.400s", err, hosts[0], redactPath(m.Path)))
	case strings.HasPrefix(r.URL.Path, "/v1/") && !a.knowsBearer(r.Header.Get("Authorization")):
		return nil, errBearer
	default:
		return m.Body, nil
	}
}

var stripeTimestamp = regexp.MustCompile(`(?:^|,)t=(\d+)`)

// reportIfFresh is given a request that was answered 401. One without a fresh timestamp is a scanner's.
func (a *Adapter) reportIfFresh(r *http.Request) {
	settings, timestamp, signature := "SIGNING_SECRET, PUBLIC_URL and any BEARER_TOKEN", r.Header.Get(contract.HeaderTimestamp), r.Header.Get(contract.HeaderSignature)
	if r.URL.Path == stripeWebhookPath {
		settings, timestamp, signature = "STRIPE_WEBHOOK_SECRET", "", r.Header.Get("Stripe-Signature")
		if found := stripeTimestamp.FindStringSubmatch(signature); found != nil {
			timestamp = found[1]
		}
	}
	if a.cfg.OnWrongSignature != nil && contract.CheckFresh(timestamp, signature, a.cfg.Now()) == nil {
		a.cfg.OnWrongSignature(settings)
	}
}

func (a authenticator) knowsBearer(authorization string) bool {
	if len(a.bearers) == 0 {
		return true
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	digest, matches := sha256.Sum256([]byte(token)), 0
	for _, known := range a.bearers {
		matches |= subtle.ConstantTimeCompare(digest[:], known[:])
	}
	return matches == 1 && token != "" && strings.EqualFold(scheme, "Bearer")
}

// bodyLimit is a size, and the answer to a body over it.
type bodyLimit struct {
	bytes    int64
	exceeded *contract.Error
}

func newBodyLimit(bytes int64) bodyLimit {
	return bodyLimit{bytes, contract.Errorf(contract.InvalidRequest, "The body is over the size limit of %d bytes.", bytes)}
}

var contractBody, webhookBody = newBodyLimit(contract.MaxBodyBytes), newBodyLimit(maxWebhookBytes)

func (l bodyLimit) read(r *http.Request) ([]byte, error) {
	if r.Body == http.NoBody {
		return nil, nil
	}
	if r.ContentLength <= l.bytes {
		body, err := io.ReadAll(io.LimitReader(r.Body, l.bytes+1))
		if err != nil {
			// Not a 400, which is final: the sender meant a whole body.
			return nil, contract.Errorf(contract.Unavailable, "The body did not arrive whole and in time.")
		}
		if int64(len(body)) <= l.bytes {
			return body, nil
		}
	}
	return nil, l.exceeded
}

// redactPath hides whatever in an unverified path could be an address or a number.
func redactPath(path string) string {
	segments := strings.Split(path, "/")
	for i, s := range segments {
		merchantsOwnID := i > 0 && segments[i-1] == "customers" && s != "search" && !strings.HasPrefix(s, "cus_")
		if s != "" && (merchantsOwnID || !contract.ValidRef(s) || len(s) > 4 && strings.Trim(s, "0123456789.-") == "") {
			segments[i] = "*"
		}
	}
	return strings.Join(segments, "/")
}
