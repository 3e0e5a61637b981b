package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"stripe-provider/internal/ops/console"
	"stripe-provider/stripeadapter"
)

const (
	// maxConsoleConnections leaves the process's files to the contract's callers.
	maxConsoleConnections = 256
	// On the contract's listener so many more may wait, for as long as a wrong password takes.
	// Together they stay under the half of maxConnections at which callers lose their keep-alives.
	maxConsoleWaiting, consoleWait = 128, 3 * time.Second
	// A form may come from a slow phone, and a report takes long.
	consoleReadTimeout, consoleWriteTimeout = 20 * time.Second, console.ReportBudget + time.Minute
)

func (p *Parts) consoleHandler() http.Handler {
	return console.New(p.cfg.Console, console.Services{
		Finder: p.Finder, Tasks: p.Tasks, Inbox: p.Inbox, Actions: p.Actions, Machine: p.Machine, Reports: p.Reports(), Log: p.cfg.Log,
	})
}

// newConsoleServer is for a listener of the console's own. Its pages end with stopping.
func newConsoleServer(stopping context.Context, h http.Handler, log *slog.Logger) *http.Server {
	server := newHTTPServer(h, log)
	server.ReadHeaderTimeout, server.ReadTimeout, server.WriteTimeout = 2*time.Second, consoleReadTimeout, consoleWriteTimeout
	// No stranger keeps one of the few connections for more than some two seconds.
	server.SetKeepAlivesEnabled(false)
	server.BaseContext = func(net.Listener) context.Context { return stopping }
	return server
}

// sharedPort serves the console beside the contract, within the limits that it has on a listener of its own.
type sharedPort struct {
	contract, console http.Handler
	adapter           *stripeadapter.Adapter
	cfg               console.Config
	stopping          context.Context

	places  chan struct{}
	present atomic.Int64 // with those that wait for a place
}

func (s *sharedPort) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A proxy may have stripped PUBLIC_URL's path, which can look like the console's.
	if route, contracts := s.adapter.Route(r); !contracts {
		for _, path := range []string{route, r.URL.EscapedPath()} {
			if rest, found := strings.CutPrefix(path, s.cfg.Path); found && (rest == "" || rest[0] == '/') {
				s.serveConsole(w, r, s.cfg.Base()+rest)
				return
			}
		}
	}
	s.contract.ServeHTTP(w, r)
}

func (s *sharedPort) serveConsole(w http.ResponseWriter, r *http.Request, escapedPath string) {
	w.Header().Set("Connection", "close")
	connection := http.NewResponseController(w)
	// On a request without a body, a read deadline would end the request itself.
	allowForBody := func(d time.Duration) {
		if r.Body != http.NoBody {
			_ = connection.SetReadDeadline(time.Now().Add(d))
		}
	}
	defer s.present.Add(-1)
	if s.present.Add(1) > maxConsoleConnections+maxConsoleWaiting || !s.awaitPlace() {
		allowForBody(0)
		w.Header().Set("Retry-After", "2")
		http.Error(w, "The console is busy. Try again in a moment.", http.StatusServiceUnavailable)
		return
	}
	defer func() { <-s.places }()
	allowForBody(consoleReadTimeout)
	_ = connection.SetWriteDeadline(time.Now().Add(consoleWriteTimeout))

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	r = r.Clone(ctx)
	r.URL.RawPath = escapedPath
	r.URL.Path, _ = url.PathUnescape(escapedPath) // the server has read the same escapes
	s.console.ServeHTTP(w, r)
}

func (s *sharedPort) awaitPlace() bool {
	select {
	case s.places <- struct{}{}:
		return true
	case <-time.After(consoleWait):
		return false
	}
}
