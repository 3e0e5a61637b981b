package main

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"stripe-provider/internal/ops/timespan"

	"github.com/kelseyhightower/envconfig"
	"github.com/redis/go-redis/v9"
)

// environment is every setting. One tagged as a secret may also come from NAME_FILE.
// A test checks docs/settings.md against these tags.
type environment struct {
	StripeAPIKey           variable `envconfig:"STRIPE_API_KEY" secret:"true"`
	SigningSecret          variable `envconfig:"SIGNING_SECRET" secret:"true"`
	RedisURL               variable `envconfig:"REDIS_URL" secret:"true"`
	RedisMode              variable `envconfig:"REDIS_MODE" default:"standalone"`
	RedisPrefix            variable `envconfig:"REDIS_PREFIX" default:"stripe-provider"`
	RedisCAFile            variable `envconfig:"REDIS_CA_FILE"`
	ListenAddr             variable `envconfig:"LISTEN_ADDR"`
	Port                   variable `envconfig:"PORT" default:"8080"`
	AdminAddr              variable `envconfig:"ADMIN_ADDR" default:"127.0.0.1:9090"`
	PublicURL              variable `envconfig:"PUBLIC_URL"`
	BearerToken            variable `envconfig:"BEARER_TOKEN" secret:"true"`
	StripeAPIBase          variable `envconfig:"STRIPE_API_BASE"`
	StripeAccount          variable `envconfig:"STRIPE_ACCOUNT"`
	StripeRateLimit        variable `envconfig:"STRIPE_RATE_LIMIT"`
	Currencies             variable `envconfig:"CURRENCIES"`
	OrderRefKeys           variable `envconfig:"ORDER_REF_KEYS" default:"order_id"`
	OrderRefInvoiceNumber  variable `envconfig:"ORDER_REF_INVOICE_NUMBER" default:"false"`
	OrderRefSources        variable `envconfig:"ORDER_REF_SOURCES"`
	ProductTypeKey         variable `envconfig:"PRODUCT_TYPE_KEY"`
	AttributeKeys          variable `envconfig:"ATTRIBUTE_KEYS"`
	CustomerFactsURL       variable `envconfig:"CUSTOMER_FACTS_URL"`
	CustomerFactsToken     variable `envconfig:"CUSTOMER_FACTS_TOKEN" secret:"true"`
	PhoneRegion            variable `envconfig:"PHONE_REGION"`
	GuestCharges           variable `envconfig:"GUEST_CHARGES" default:"false"`
	ScheduledSubscriptions variable `envconfig:"SCHEDULED_SUBSCRIPTIONS" default:"refuse"`
	MeteredCancel          variable `envconfig:"METERED_CANCEL" default:"refuse"`
	OpenInvoices           variable `envconfig:"OPEN_INVOICES" default:"refuse"`
	CreditNotes            variable `envconfig:"CREDIT_NOTES" default:"false"`
	Paused                 variable `envconfig:"PAUSED" default:"false"`
	ConnectRefunds         variable `envconfig:"CONNECT_REFUNDS" default:"refuse"`
	RefundDailyLimit       variable `envconfig:"REFUND_DAILY_LIMIT"`
	SendWindow             variable `envconfig:"SEND_WINDOW" default:"15m"`
	Retention              variable `envconfig:"RETENTION" default:"2160h"`
	PaymentAttempts        variable `envconfig:"PAYMENT_ATTEMPTS" default:"false"`
	StripeWebhookSecret    variable `envconfig:"STRIPE_WEBHOOK_SECRET" secret:"true"`
	EventsSecret           variable `envconfig:"EVENTS_SECRET" secret:"true"`
	EventsRetention        variable `envconfig:"EVENTS_RETENTION" default:"720h"`
	EventsMaxBytes         variable `envconfig:"EVENTS_MAX_BYTES" default:"128MiB"`
	EventsRedact           variable `envconfig:"EVENTS_REDACT" default:"false"`
	ChargelessConnectionID variable `envconfig:"CHARGELESS_CONNECTION_ID"`
	ReconcileEvery         variable `envconfig:"RECONCILE_EVERY" default:"24h"`
	AlertWebhookURL        variable `envconfig:"ALERT_WEBHOOK_URL" secret:"true"`
	ConsoleViewers         variable `envconfig:"CONSOLE_VIEWERS" secret:"true"`
	ConsoleOperators       variable `envconfig:"CONSOLE_OPERATORS" secret:"true"`
	ConsoleAddr            variable `envconfig:"CONSOLE_ADDR" default:"127.0.0.1:8090"`
	ConsoleURL             variable `envconfig:"CONSOLE_URL"`
	ConsolePath            variable `envconfig:"CONSOLE_PATH"`
	OIDCIssuer             variable `envconfig:"CONSOLE_OIDC_ISSUER"`
	OIDCClientID           variable `envconfig:"CONSOLE_OIDC_CLIENT_ID"`
	OIDCClientSecret       variable `envconfig:"CONSOLE_OIDC_CLIENT_SECRET" secret:"true"`
	OIDCViewers            variable `envconfig:"CONSOLE_OIDC_VIEWERS"`
	OIDCOperators          variable `envconfig:"CONSOLE_OIDC_OPERATORS"`
	LogLevel               variable `envconfig:"LOG_LEVEL" default:"info"`
	LogFormat              variable `envconfig:"LOG_FORMAT" default:"json"`
}

// variable is a setting as text. It is parsed by the command that uses it,
// because envconfig's own errors quote the value, which may be a secret.
type variable struct {
	name, value string
	fileProblem settingProblem // why a secret's file was not used
}

func (v *variable) Decode(raw string) error { //nolint:unparam // envconfig.Decoder has this form.
	v.value = unquote(raw)
	return nil
}

// unquote drops the space around a value, and the quotes that Docker's --env-file keeps.
func unquote(raw string) string {
	value := strings.TrimSpace(raw)
	if n := len(value); n >= 2 && value[0] == value[n-1] && strings.ContainsAny(value[:1], `"'`) {
		return strings.TrimSpace(value[1 : n-1])
	}
	return value
}

// settings parses variables on demand, and collects every problem so that one run
// names them all. No problem quotes a secret.
type settings struct {
	environment
	invalid, warnings []settingProblem
	redis             redis.UniversalClient
}

// settingProblem is what is wrong with a variable, and how to fix it.
type settingProblem struct{ problem, fix string }

func (p settingProblem) String() string { return p.problem + ". " + p.fix }

func readSettings() *settings {
	s := &settings{}
	envconfig.MustProcess("", &s.environment) // Decode never fails
	var names []string
	for field, value := range reflect.ValueOf(&s.environment).Elem().Fields() {
		v, _ := reflect.TypeAssert[*variable](value.Addr())
		// To envconfig an empty variable is set. To a person it is not.
		v.name, v.value = field.Tag.Get("envconfig"), cmp.Or(v.value, field.Tag.Get("default"))
		names = append(names, v.name)
		if field.Tag.Get("secret") != "" {
			names = append(names, v.name+fileSuffix)
			v.loadFile()
		}
		s.warnOfComment(*v)
	}
	s.warnOfMisspellings(names)
	return s
}

func (s *settings) close() {
	if s.redis != nil {
		_ = s.redis.Close()
	}
}

// check returns the errors in what has been asked for so far.
func (s *settings) check() error {
	if len(s.invalid) == 0 {
		return nil
	}
	lines := make([]string, len(s.invalid))
	for i, f := range s.invalid {
		lines[i] = f.String()
	}
	return usageError{errors.New(strings.Join(lines, "\n"))}
}

// require reports ok, and rejects v if it is false.
func (s *settings) require(ok bool, v variable, problem, fix string) bool {
	if !ok {
		s.reject(v, settingProblem{v.name + " " + problem, fix})
	}
	return ok
}

// reject keeps only v's first problem, which the later ones follow from.
func (s *settings) reject(v variable, p settingProblem) {
	if !slices.ContainsFunc(s.invalid, func(known settingProblem) bool { return strings.HasPrefix(known.problem, v.name+" ") }) {
		s.invalid = append(s.invalid, p)
	}
}

func (s *settings) warnIf(worrying bool, v variable, problem, fix string) {
	if p := (settingProblem{v.name + " " + problem, fix}); worrying && !slices.Contains(s.warnings, p) {
		s.warnings = append(s.warnings, p)
	}
}

func (v variable) list() []string {
	var items []string
	for item := range strings.FieldsFuncSeq(v.value, func(r rune) bool { return r == ',' || r == '\n' }) {
		item = strings.TrimSpace(item)
		if item != "" && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

// secretList is list for secrets, which hold no space.
func (s *settings) secretList(v variable) []string {
	items := s.secret(v).list()
	s.require(len(items) > 0 || v.value == "", v, "holds only commas", "Give a value, or unset it.")
	for _, item := range items {
		s.require(!strings.ContainsFunc(item, func(r rune) bool { return r <= ' ' || r > '~' }), v,
			"has a space or an invisible character inside", "Copy it again, and separate several with commas.")
	}
	return items
}

func (s *settings) choice(v variable, choices ...string) string {
	chosen := strings.ReplaceAll(strings.ToLower(v.value), "-", "_")
	s.require(slices.Contains(choices, chosen), v, "is not a known choice", "Use one of: "+strings.Join(choices, ", ")+".")
	return chosen
}

func (s *settings) boolean(v variable) bool {
	word := strings.ToLower(v.value)
	on := slices.Contains([]string{"true", "yes", "on", "1"}, word)
	s.require(on || slices.Contains([]string{"false", "no", "off", "0"}, word), v, "is neither true nor false", "Use true or false.")
	return on
}

func (s *settings) duration(v variable, low, high time.Duration, bounds string) time.Duration {
	d, err := timespan.Duration(v.value)
	s.require(err == nil, v, "is not a duration", "Give a number and a unit, such as 90s, 15m, 12h or 30d.")
	s.require(low <= d && d <= high, v, "is out of range", "Use "+bounds+".")
	return d
}

// httpURL is nil if v is unset or wrong.
func (s *settings) httpURL(v variable, example string) *url.URL {
	if v.value == "" {
		return nil
	}
	u, err := url.Parse(v.value)
	ok := err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != ""
	if !s.require(ok, v, "is not an http or https URL", "Write it as "+example+".") {
		return nil
	}
	return u
}

// address takes a bare port too.
func (s *settings) address(v variable) string {
	addr := v.value
	if !strings.Contains(addr, ":") {
		addr = ":" + addr
	}
	_, port, err := net.SplitHostPort(addr)
	_, notPort := strconv.ParseUint(port, 10, 16)
	s.require(err == nil && notPort == nil, v, "is not an address to listen on", "Write it as :8080 or 127.0.0.1:8080.")
	return addr
}

// parseTime reads a flag that gives a time, an age, or a UTC date, which stands for
// its first instant. A flag that is not given is the zero time.
func parseTime(flag, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	span, err := timespan.Parse(text, now.UTC())
	if err != nil {
		return time.Time{}, usagef("--%s: %w", flag, err)
	}
	return span.Start, nil
}
