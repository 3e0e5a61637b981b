// Package console serves the pages on which support, finance and on-call staff
// look operations up, and act on them. It holds no rule of its own: it is HTML
// over the packages lookup, tasks, report and audit.
package console

import (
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
	// URL is the console's address as people see it, if that is known. Its path
	// starts every link, and a proxy may pass it on or strip it.
	URL *url.URL
	// Users may sign in. The console is off without any.
	Users []User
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
	base   string // the path before every route, escaped and without a final slash
	ledger *idem.Ledger
	views  views
	// operators are the names that a viewer is told to ask.
	operators []string
}

// New returns the handler of every page.
func New(cfg Config, services Services) http.Handler {
	c := &console{Services: services, ledger: services.Machine.Ledger()}
	for _, u := range cfg.Users {
		if u.Operator {
			c.operators = append(c.operators, u.Name)
		}
	}
	sameOrigin := http.NewCrossOriginProtection()
	sameOrigin.SetDenyHandler(c.problem(http.StatusForbidden, "Not allowed", "This form was sent from another site, so nothing was done."))
	if cfg.URL != nil {
		c.base = strings.TrimRight(cfg.URL.EscapedPath(), "/")
		// A proxy may change the Host. An origin that cannot be added is just not trusted.
		_ = sameOrigin.AddTrustedOrigin(cfg.URL.Scheme + "://" + cfg.URL.Host)
	}
	c.views = c.parseViews()
	return withHeaders(newAuthenticator(cfg.Users, c.Log).wrap(sameOrigin.Handler(c.stripBase(c.routes()))))
}

func (c *console) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", c.page(c.overview))
	mux.Handle("GET /search", c.page(c.search))
	mux.Handle("GET /tasks", c.page(c.tasks))
	mux.Handle("GET /drift", c.page(c.drift))
	mux.Handle("GET /handoffs", c.page(c.handoffs))
	mux.Handle("GET /operations", c.page(c.operations))
	mux.Handle("GET /operations/{key}", c.page(c.operation))
	mux.Handle("GET /report", c.page(c.report))
	mux.Handle("GET /report.csv", c.page(c.reportFile))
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
