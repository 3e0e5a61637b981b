// Package console serves the pages on which support, finance and on-call staff
// look operations up, and act on them. It holds no rule of its own: it is HTML
// over the packages lookup, tasks, report and audit.
package console

import (
	"cmp"
	"embed"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/ops/report"
	"stripe-provider/internal/ops/tasks"
)

//go:embed static templates
var files embed.FS

// Config is the console's own settings.
type Config struct {
	Addr string
	// Path, if set, is where the console is served on the contract's listener, in place of Addr.
	Path string
	// URL is the console's address as people see it, if that is known. Its path
	// starts every link, and a proxy may pass it on or strip it.
	URL *url.URL
	// Users may sign in with a password.
	Users []User
	// SingleSignOn, if set, needs URL.
	SingleSignOn *SingleSignOn
}

// On reports whether anyone may sign in.
func (cfg Config) On() bool { return len(cfg.Users) > 0 || cfg.SingleSignOn != nil }

// Base is the path before every route, escaped and without a final slash.
func (cfg Config) Base() string {
	if cfg.URL == nil {
		return cfg.Path
	}
	return strings.TrimRight(cfg.URL.EscapedPath(), "/")
}

// Services is what the console works on.
type Services struct {
	Finder  *lookup.Finder
	Tasks   *tasks.Book
	Inbox   *inbox.Inbox
	Actions *audit.Log
	Machine *idem.Machine // only ever asked to resolve
	Reports report.Config
	Log     *slog.Logger
}

type console struct {
	Services
	base   string // see Config.Base
	ledger *idem.Ledger
	views  views
	// operators are the names that a viewer is told to ask.
	operators []string
}

// New returns the handler of every page.
func New(cfg Config, services Services) http.Handler {
	c := &console{Services: services, base: cfg.Base(), ledger: services.Machine.Ledger()}
	for _, u := range cfg.Users {
		if u.Operator {
			c.operators = append(c.operators, u.Name)
		}
	}
	for _, a := range cmp.Or(cfg.SingleSignOn, &SingleSignOn{}).Operators {
		c.operators = append(c.operators, a.String())
	}
	sameOrigin := http.NewCrossOriginProtection()
	sameOrigin.SetDenyHandler(c.problem(http.StatusForbidden, "Not allowed", "This form was sent from another site, so nothing was done."))
	if cfg.URL != nil {
		// A proxy may change the Host. An origin that cannot be added is just not trusted.
		_ = sameOrigin.AddTrustedOrigin(cfg.URL.Scheme + "://" + cfg.URL.Host)
	}
	c.views = c.parseViews()
	door := &door{console: c, passwords: newAuthenticator(cfg.Users, c.Log), next: sameOrigin.Handler(c.routes())}
	if sso := cfg.SingleSignOn; sso != nil {
		door.sso = newSignOn(c, sso, cfg.URL)
		door.open = sameOrigin.Handler(door.sso.routes())
	}
	return withHeaders(c.stripBase(door))
}

// pagesAtOnce bounds the console's share of the processor, and of the connections to Redis
// that the ledger needs. Each kind of page has so many places, and an action waits for none.
const pagesAtOnce = 4

// takingTurns returns what lets only pagesAtOnce of the pages given to it be made at a time.
func (c *console) takingTurns() func(func(*http.Request) reply) http.Handler {
	places := make(chan struct{}, pagesAtOnce)
	return func(answer func(*http.Request) reply) http.Handler {
		return c.page(func(r *http.Request) reply {
			select {
			case places <- struct{}{}:
				defer func() { <-places }()
				return answer(r)
			case <-r.Context().Done():
				return problemView(http.StatusServiceUnavailable, "The console is stopping", "Try again in a moment.")
			}
		})
	}
}

func (c *console) routes() http.Handler {
	mux := http.NewServeMux()
	// A page that waits for Stripe keeps none waiting that reads only Redis.
	ofRedis, ofStripe, reports := c.takingTurns(), c.takingTurns(), c.takingTurns()
	mux.Handle("GET /{$}", ofRedis(c.overview))
	mux.Handle("GET /search", ofStripe(c.search))
	mux.Handle("GET /tasks", ofRedis(c.tasks))
	mux.Handle("GET /drift", ofRedis(c.drift))
	mux.Handle("GET /handoffs", ofRedis(c.handoffs))
	mux.Handle("GET /operations", ofStripe(c.operations))
	mux.Handle("GET /operations/{key}", ofStripe(c.operation))
	mux.Handle("GET /report", reports(c.report))
	mux.Handle("GET /report.csv", reports(c.reportFile))
	for path, a := range map[string]action{
		"/pause": c.pause(), "/resume": c.resume(), "/operations/{key}/note": c.note(), "/operations/{key}/resolve": c.resolve(),
		"/operations/{key}/close": c.close(), "/tasks/close": c.close(),
	} {
		mux.Handle("GET "+path, c.forOperators(c.confirm(a)))
		mux.Handle("POST "+path, c.forOperators(c.carryOut(a)))
	}
	// A selection is too long for an address.
	mux.Handle("POST /tasks/select", c.forOperators(http.MaxBytesHandler(c.confirm(c.close()), maxFormBytes)))
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.Handle("GET /", c.problem(http.StatusNotFound, "No such page", "Check the address, or search for what you need."))
	return mux
}

// stripBase serves a path with or without the base.
func (c *console) stripBase(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rest, found := strings.CutPrefix(r.URL.EscapedPath(), c.base); found && (rest == "" || rest[0] == '/') {
			r = r.Clone(r.Context())
			r.URL.RawPath = "/" + strings.TrimPrefix(rest, "/")
			r.URL.Path, _ = url.PathUnescape(r.URL.RawPath) // EscapedPath is always valid
		}
		next.ServeHTTP(w, r)
	})
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("X-Frame-Options", "DENY")
		h.Set("Referrer-Policy", "same-origin") // a search's address can hold an email
		next.ServeHTTP(w, r)
	})
}

// logView records who saw what. Give it only our own words and ids: a search's text, like
// anything else that was typed, may be a customer's address.
func (c *console) logView(r *http.Request, page string, what ...any) {
	c.Log.InfoContext(r.Context(), "console view", append([]any{"page", page, "by", visitorOf(r).Name}, what...)...)
}

func (c *console) operationPath(key string) string {
	return c.base + "/operations/" + url.PathEscape(key)
}

// listOf is the filtered list that r came from, as a path without the base, or "".
func listOf(r *http.Request) string {
	path, query, _ := strings.Cut(r.URL.Query().Get("list"), "?")
	values, err := url.ParseQuery(query)
	if err != nil || path != "/operations" && path != "/tasks" {
		return ""
	}
	return strings.TrimSuffix(path+"?"+values.Encode(), "?")
}

// keeping is the query that takes a list along to another page.
func keeping(list string) string {
	if list == "" {
		return ""
	}
	return "?list=" + url.QueryEscape(list)
}

// whoCanAct is for a viewer.
func (c *console) whoCanAct() string {
	if len(c.operators) == 0 {
		return "Only an operator can act here, and the console has none. Ask whoever runs stripe-provider."
	}
	return "Only an operator can act here: ask " + strings.Join(c.operators, " or ") + "."
}
