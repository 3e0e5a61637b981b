// Package redisconn opens Redis with every timeout and retry count chosen, and
// names the keys that one deployment owns.
package redisconn

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Mode is how Redis is deployed.
type Mode string

// The modes.
const (
	Standalone Mode = "standalone"
	Sentinel   Mode = "sentinel"
	Cluster    Mode = "cluster"
)

const (
	// timeout is long for Redis, yet leaves room for a retry inside the 2.5 s
	// that the ledger allows itself for one write.
	timeout = time.Second
	// retries is safe because every script of ours can be repeated.
	retries = 2
)

// Open returns a client for rawURL without connecting. It always talks to the
// primary, whatever the URL asks: a replica's copy of the ledger may be stale.
// A rediss:// server's certificate must be signed by one of authorities, or by
// one of the system's if that is nil.
func Open(rawURL string, mode Mode, authorities *x509.CertPool) (redis.UniversalClient, error) {
	// Errors from parsing quote their input, and a password with a bare / or ?
	// in it passes for a path or a query.
	u, err := url.Parse(rawURL)
	if err != nil || (u.Scheme != "redis" && u.Scheme != "rediss") || u.Hostname() == "" || u.User == nil && strings.Contains(rawURL, "@") {
		return nil, errors.New("want redis://[:password@]host:port or rediss://…, with any special character in the password percent-encoded")
	}
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	trust := func(config *tls.Config) {
		if config != nil {
			config.RootCAs = authorities
		}
	}
	switch mode {
	case Standalone:
		o, err := redis.ParseURL(rawURL)
		if err != nil {
			return nil, err
		}
		o.DialTimeout, o.ReadTimeout, o.WriteTimeout = timeout, timeout, timeout
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = retries, 1, true
		o.MaintNotificationsConfig = quiet
		trust(o.TLSConfig)
		return redis.NewClient(o), nil
	case Sentinel:
		o, err := redis.ParseFailoverURL(rawURL)
		if err != nil {
			return nil, err
		}
		if o.MasterName == "" {
			return nil, errors.New("a Sentinel URL needs ?master_name=NAME")
		}
		o.DialTimeout, o.ReadTimeout, o.WriteTimeout = timeout, timeout, timeout
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = retries, 1, true
		o.ReplicaOnly, o.RouteByLatency, o.RouteRandomly = false, false, false
		trust(o.TLSConfig)
		return redis.NewFailoverClient(o), nil
	case Cluster:
		o, err := redis.ParseClusterURL(rawURL)
		if err != nil {
			return nil, err
		}
		o.DialTimeout, o.ReadTimeout, o.WriteTimeout = timeout, timeout, timeout
		o.MaxRedirects, o.DialerRetries, o.ContextTimeoutEnabled = retries+1, 1, true
		o.ReadOnly, o.RouteByLatency, o.RouteRandomly = false, false, false
		// A dead primary sends no redirect, so only a reload finds its successor.
		o.ClusterStateReloadInterval = 2 * time.Second
		o.MaintNotificationsConfig = quiet
		trust(o.TLSConfig)
		return redis.NewClusterClient(o), nil
	default:
		return nil, fmt.Errorf("unknown mode %q", mode)
	}
}

// Namespace returns what every key of a deployment starts with, such as
// "{stripe-provider:live}". The braces are a hash tag: they keep all the keys
// in one Cluster slot, so that a script can use several.
func Namespace(prefix string, live bool, account string) string {
	name := prefix + ":test"
	if live {
		name = prefix + ":live"
	}
	if account != "" {
		name += ":" + account
	}
	return "{" + name + "}"
}

// LogTo sends go-redis's own messages, which are otherwise plain lines on
// standard error, to log at debug level. It applies to the whole process.
func LogTo(log *slog.Logger) { redis.SetLogger(debugLogger{log}) }

type debugLogger struct{ log *slog.Logger }

func (l debugLogger) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, "redis client", "detail", fmt.Sprintf(format, args...))
}
