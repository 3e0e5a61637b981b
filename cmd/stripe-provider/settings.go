package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/server"
	"stripe-provider/internal/server/redisconn"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

const (
	day = 24 * time.Hour
	// publishedSecret is printed on the contract page, so anyone can sign with it.
	publishedSecret = "srmp_test_4f7c1e9a2b6d" //nolint:gosec // Public, and here to be refused.
)

var (
	stripeKey   = regexp.MustCompile(`^([sr]k_live|[sr]k_test|rkcs_test)_\w+$`) // rkcs_ is from `stripe sandbox create`
	accountID   = regexp.MustCompile(`^acct_\w+$`)
	redisPrefix = regexp.MustCompile(`^[\w.:/-]{1,64}$`)
)

// live reads the mode from the API key.
func (s *settings) live() bool {
	v := s.secret(s.StripeAPIKey)
	const fix = "Use a restricted (rk_) or secret (sk_) key from the Stripe Dashboard, under Developers → API keys."
	s.require(v.value != "", v, "is not set", fix)
	s.require(!strings.HasPrefix(v.value, "pk_"), v, "is a publishable key, which can neither read nor refund", fix)
	s.require(!strings.HasPrefix(v.value, "sk_org_") && !strings.HasPrefix(v.value, "rk_org_"), v,
		"is an organisation's key, which is not tied to one account", "Create a restricted key in the account that takes the payments, under Developers → API keys.")
	s.require(stripeKey.MatchString(v.value), v, "does not look like a Stripe API key", fix)
	return strings.HasPrefix(v.value, "sk_live_") || strings.HasPrefix(v.value, "rk_live_")
}

func (s *settings) connectedAccount() string {
	v := s.StripeAccount
	s.require(v.value == "" || accountID.MatchString(v.value), v, "is not an account's id", "Use the connected account's acct_… id, or unset it.")
	return v.value
}

// openRedis makes the client, without connecting.
func (s *settings) openRedis() (client redis.UniversalClient, namespace string) {
	mode := s.choice(s.RedisMode, "standalone", "sentinel", "cluster")
	known := slices.Contains([]string{"standalone", "sentinel", "cluster"}, mode)
	if s.require(s.secret(s.RedisURL).value != "", s.RedisURL, "is not set", "Use your Redis's URL, such as redis://127.0.0.1:6379.") && known && s.redis == nil {
		var err error
		if s.redis, err = redisconn.Open(s.RedisURL.value, redisconn.Mode(mode), s.redisCA()); err != nil {
			s.require(false, s.RedisURL, "cannot be used: "+err.Error(), "See docs/settings.md for each mode's form.")
		}
	}
	return s.redis, s.namespace()
}

func (s *settings) namespace() string {
	s.require(redisPrefix.MatchString(s.RedisPrefix.value), s.RedisPrefix, "has a character that it cannot hold", "Use up to 64 letters, digits and _ . : / -")
	return redisconn.Namespace(s.RedisPrefix.value, s.live(), s.connectedAccount())
}

// redisCA is nil if the system's certificate authorities are to be trusted.
func (s *settings) redisCA() *x509.CertPool {
	v := s.RedisCAFile
	if v.value == "" {
		return nil
	}
	s.require(!strings.HasPrefix(strings.ToLower(s.RedisURL.value), "redis://"), v, "is set, but REDIS_URL does not use TLS", "Start REDIS_URL with rediss://, or unset it.")
	const fix = "Give the path of the authority's certificate, in PEM (-----BEGIN CERTIFICATE-----)."
	pem, err := readTextFile(v.value)
	s.require(err == nil, v, fmt.Sprint("cannot be read: ", err), fix)
	pool := x509.NewCertPool()
	s.require(pool.AppendCertsFromPEM(pem), v, "holds no certificate", fix)
	return pool
}

func (s *settings) ledger() idem.Config {
	cfg := idem.Config{
		// Stripe forgets an idempotency key after 24 h, so a resend must come well before.
		SendWindow: s.duration(s.SendWindow, time.Second, 12*time.Hour, "1s to 12h"),
		Retention:  s.duration(s.Retention, 30*day, 3650*day, "720h (the contract's 30 days) to 3650d"),
		Paused:     s.boolean(s.Paused),
	}
	cfg.Redis, cfg.Namespace = s.openRedis()
	return cfg
}

func (s *settings) dailyLimits() map[string]int64 {
	v := s.RefundDailyLimit
	if v.value == "" {
		return nil
	}
	const fix = "Give each currency once, with whole minor units and no separators: USD:500000,EUR:400000."
	limits := map[string]int64{}
	s.require(len(v.list()) > 0, v, "holds only commas", fix)
	for _, entry := range v.list() {
		currency, amount, _ := strings.Cut(entry, ":")
		currency = strings.ToUpper(strings.TrimSpace(currency))
		// 50 bits, so that Lua's floating point adds two of them exactly.
		limit, err := strconv.ParseUint(strings.TrimSpace(amount), 10, 50)
		_, repeated := limits[currency]
		s.require(err == nil && !repeated, v, "cannot be read", fix)
		s.require(slices.Contains(mapping.Currencies(), currency), v, "names a currency that Stripe does not take", fix)
		limits[currency] = int64(limit)
	}
	return limits
}

func (s *settings) account() stripeadapter.AccountConfig {
	live := s.live()
	cfg := stripeadapter.AccountConfig{APIKey: s.StripeAPIKey.value, Connected: s.connectedAccount(), RateLimit: 10, Mapping: s.mapping()}
	if live {
		cfg.RateLimit = 20
	}
	if v := s.StripeRateLimit; v.value != "" {
		var err error
		cfg.RateLimit, err = strconv.Atoi(v.value)
		s.require(err == nil && cfg.RateLimit >= 0, v, "is not a whole number", "Give the calls a second, or 0 for no cap.")
	}
	if base := s.httpURL(s.StripeAPIBase, "http://127.0.0.1:12111"); base != nil {
		s.require(!live || base.Scheme == "https", s.StripeAPIBase, "is plain http, which would expose a live key", "Use https, or unset it.")
		cfg.BaseURL = strings.TrimSuffix(strings.TrimRight(base.String(), "/"), "/v1")
	}
	return cfg
}

func (s *settings) signingSecrets() []string {
	secrets := s.secretList(s.SigningSecret)
	s.require(len(secrets) > 0, s.SigningSecret, "is not set", "Use the connection's signing secret from Chargeless's panel (srmp_…, or srmps_… for a sandbox).")
	return secrets
}

// checkSecretsFitKey keeps a sandbox's requests away from real money.
func (s *settings) checkSecretsFitKey(secrets []string) {
	some := func(prefix string) bool {
		return slices.ContainsFunc(secrets, func(secret string) bool { return strings.HasPrefix(secret, prefix) })
	}
	v, live := s.SigningSecret, s.live()
	const useProduction = "Use only the production connection's srmp_ secret."
	s.require(!some("srmp_") || !some("srmps_"), v, "mixes production (srmp_) and sandbox (srmps_) secrets", "Run a separate server for each.")
	s.require(!live || !some("srmps_"), v, "is a sandbox secret (srmps_) beside a live Stripe key", useProduction)
	s.require(!live || !slices.Contains(secrets, publishedSecret), v, "is the secret published on the contract page, beside a live Stripe key", useProduction)
	for _, secret := range secrets {
		kind, rest, _ := strings.Cut(secret, "_")
		const problem, fix = "is not a provider's signing secret", "Use the one that starts with srmp_ or srmps_. A webhook endpoint's srwh_ secret goes in EVENTS_SECRET."
		foreign := kind != "srmp" && kind != "srmps" || rest == ""
		// A made-up secret will do for trying things out on a test key.
		s.warnIf(s.require(!foreign || !live && kind != "srwh", v, problem, fix) && foreign, v, problem, fix)
	}
	s.warnIf(!live && some("srmp_"), v, "is a production secret (srmp_) beside a test Stripe key, so customers would be told of refunds that move no money",
		"Use a live key in production, and the srmps_ secret in a sandbox.")
}

func (s *settings) adapter() stripeadapter.Config {
	cfg := stripeadapter.Config{
		SigningSecrets:       s.signingSecrets(),
		BearerTokens:         s.secretList(s.BearerToken),
		PublicURL:            s.publicURL(),
		Currencies:           s.currencies(),
		CustomerFacts:        s.customerFacts(),
		PaymentAttempts:      s.boolean(s.PaymentAttempts),
		StripeWebhookSecrets: s.webhookSecrets(s.StripeWebhookSecret, "whsec_"),
	}
	s.checkSecretsFitKey(cfg.SigningSecrets)
	return cfg
}

// publicURL is nil if it is unset or wrong.
func (s *settings) publicURL() *url.URL {
	u := s.httpURL(s.PublicURL, "https://billing.example.com, with any base path")
	if u != nil {
		s.require(u.User == nil && u.RawQuery == "" && u.Fragment == "", s.PublicURL, "has more than a host and a path", "Use the base URL as typed into Chargeless.")
		s.warnIf(path.Base(u.Path) == "v1", s.PublicURL, "ends in /v1, which Chargeless adds itself", "Leave it off, unless the routes really are under /v1/v1.")
	}
	return u
}

// namedCurrencies is empty for all of Stripe's.
func (s *settings) namedCurrencies() []string {
	named := variable{value: strings.ToUpper(strings.ReplaceAll(s.Currencies.value, " ", ","))}.list()
	for _, currency := range named {
		s.require(slices.Contains(mapping.Currencies(), currency), s.Currencies, "names a currency that Stripe does not take", "Use ISO 4217 codes: USD,EUR.")
	}
	return named
}

// currencies are what describe declares: under a daily limit, only those that it allows.
func (s *settings) currencies() []string {
	named, limits := s.namedCurrencies(), s.dailyLimits()
	switch {
	case limits == nil && len(named) == 0:
		return mapping.Currencies()
	case limits == nil:
		return named
	case len(named) == 0:
		named = slices.Sorted(maps.Keys(limits))
	}
	unlisted := func(currency string) bool { _, listed := limits[currency]; return !listed }
	s.warnIf(slices.ContainsFunc(named, unlisted), s.RefundDailyLimit,
		"lacks a currency that CURRENCIES has, so every refund in it is refused", "Give each of them a limit.")
	if allowed := slices.DeleteFunc(slices.Clone(named), func(currency string) bool { return limits[currency] == 0 }); len(allowed) > 0 {
		return allowed
	}
	return named // No refund is allowed, but describe must declare a currency.
}

// webhookSecrets refuses a secret of another kind: Chargeless never sends an
// event again after a 401.
func (s *settings) webhookSecrets(v variable, prefix string) []string {
	secrets := s.secretList(v)
	for _, secret := range secrets {
		kind, _, _ := strings.Cut(secret, "_")
		other := kind+"_" != prefix && slices.Contains([]string{"whsec", "srwh", "srmp", "srmps", "sk", "rk"}, kind)
		s.require(!other, v, "holds another kind of secret", "Use the webhook endpoint's own, which starts with "+prefix+".")
	}
	return secrets
}

func (s *settings) inbox() inbox.Config {
	size, err := humanize.ParseBytes(s.EventsMaxBytes.value)
	s.require(err == nil && size > 0 && size <= math.MaxInt64, s.EventsMaxBytes, "is not a size", "Give bytes, or a size such as 128MiB.")
	s.warnIf(err == nil && size < 1<<20, s.EventsMaxBytes, "is under 1 MiB, so events will soon be rejected", "Give it a unit, as in 128MiB.")
	return inbox.Config{
		Secrets:   s.webhookSecrets(s.EventsSecret, "srwh_"),
		Retention: s.duration(s.EventsRetention, inbox.MinRetention, 3650*day, "168h (7 days) to 3650d"),
		MaxBytes:  int64(size), //nolint:gosec // Checked above.
		Redact:    s.boolean(s.EventsRedact),
	}
}

func (s *settings) alertURL() string {
	s.httpURL(s.secret(s.AlertWebhookURL), "https://hooks.slack.com/services/…")
	return s.AlertWebhookURL.value
}

func (s *settings) reconcileEvery() time.Duration {
	if every, err := time.ParseDuration(s.ReconcileEvery.value); err == nil && every == 0 {
		return 0
	}
	return s.duration(s.ReconcileEvery, time.Minute, 3650*day, "1m or more, or 0 for never")
}

func (s *settings) listenAddr() string {
	if s.ListenAddr.value == "" {
		return s.address(s.Port)
	}
	return s.address(s.ListenAddr)
}

func (s *settings) logger(w io.Writer) *slog.Logger {
	if strings.EqualFold(s.LogLevel.value, "warning") {
		s.LogLevel.value = "warn"
	}
	var level slog.Level
	_ = level.UnmarshalText([]byte(s.choice(s.LogLevel, "debug", "info", "warn", "error"))) // choice reports the error
	options := &slog.HandlerOptions{Level: level}
	if s.choice(s.LogFormat, "json", "text") == "text" {
		return slog.New(slog.NewTextHandler(w, options))
	}
	return slog.New(slog.NewJSONHandler(w, options))
}

// server reads every setting that serving uses.
func (s *settings) server(log io.Writer) server.Config {
	cfg := server.Config{
		Account: s.account(), Adapter: s.adapter(), Ledger: s.ledger(), Inbox: s.inbox(),
		ListenAddr: s.listenAddr(), AdminAddr: s.address(s.AdminAddr), AlertURL: s.alertURL(), Log: s.logger(log),
		Console: s.console(), Dashboard: s.dashboard(),
		ReconcileEvery: s.reconcileEvery(), ConnectionID: s.ChargelessConnectionID.value,
	}
	cfg.Ledger.DailyLimits = s.dailyLimits()
	return cfg
}

// build returns the parts for a command, unless a setting is wrong. It adds the
// ledger's settings to those in cfg, and reads no others: a mistake in a setting
// that the command does not use must not stop it.
func (s *settings) build(cfg server.Config, problems ...error) (*server.Parts, error) {
	cfg.Ledger, cfg.Dashboard = s.ledger(), s.dashboard()
	if err := errors.Join(append(problems, s.check())...); err != nil {
		return nil, err
	}
	return server.Build(cfg), nil
}
