package console

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"hash/maphash"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"
)

// User is someone who may sign in.
type User struct {
	Name, Password string
	// Operator may also pause, resume, add notes and resolve.
	Operator bool
}

// visitor is who made a request.
type visitor struct {
	Name     string
	Operator bool
	// ByCookie means that they came through single sign-on, and so can sign out.
	ByCookie bool
}

type visitorKey struct{}

func visitorOf(r *http.Request) visitor {
	v, _ := r.Context().Value(visitorKey{}).(visitor)
	return v
}

// Each wrong password makes the next answer for that name slower. A right one
// waits as long, or a quick answer would give it away. It is never turned down,
// so that nobody can lock on-call staff out by guessing.
const (
	delayStep   = 250 * time.Millisecond
	maxDelay    = 2 * time.Second
	forgetAfter = 10 * time.Minute
)

type authenticator struct {
	users []credential
	log   *slog.Logger
	seed  maphash.Seed

	mu sync.Mutex
	// guesses has a fixed size, so made-up names cost no memory, and are slowed as
	// real ones are. Names that share a place only slow each other.
	guesses [4096]struct {
		wrong int
		last  time.Time
	}
}

// credential holds digests, whose comparison does not depend on a length.
type credential struct {
	name, password [sha256.Size]byte
	visitor        visitor
}

func newAuthenticator(users []User, log *slog.Logger) *authenticator {
	a := &authenticator{log: log, seed: maphash.MakeSeed()}
	for _, u := range users {
		a.users = append(a.users, credential{sha256.Sum256([]byte(u.Name)), sha256.Sum256([]byte(u.Password)), visitor{Name: u.Name, Operator: u.Operator}})
	}
	return a
}

// verify compares with every user, in constant time.
func (a *authenticator) verify(name, password string) (v visitor, ok bool) {
	nameSum, passwordSum := sha256.Sum256([]byte(name)), sha256.Sum256([]byte(password))
	for _, u := range a.users {
		if subtle.ConstantTimeCompare(u.name[:], nameSum[:])&subtle.ConstantTimeCompare(u.password[:], passwordSum[:]) == 1 {
			v, ok = u.visitor, true
		}
	}
	return v, ok
}

func (a *authenticator) place(name string) uint64 {
	return maphash.String(a.seed, name) % uint64(len(a.guesses))
}

// delay counts a guess, and returns how long its answer must wait.
func (a *authenticator) delay(name string, right bool) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	g := &a.guesses[a.place(name)]
	if time.Since(g.last) > forgetAfter {
		g.wrong = 0
	}
	wait := min(time.Duration(g.wrong)*delayStep, maxDelay)
	if right {
		g.wrong = 0
	} else {
		g.wrong, g.last = g.wrong+1, time.Now()
	}
	return wait
}

// check reports whether r has a right name and password.
func (a *authenticator) check(r *http.Request) (visitor, bool) {
	name, password, given := r.BasicAuth()
	if !given || len(a.users) == 0 { // a browser's first request has no password, and is no guess
		return visitor{}, false
	}
	v, right := a.verify(name, password)
	time.Sleep(a.delay(name, right)) // even if the client hangs up, or that would save it the wait
	if !right {
		// The name is not logged: it may be a password typed in the wrong box.
		a.log.WarnContext(r.Context(), "console: wrong name or password", "remote_addr", r.RemoteAddr)
	}
	return v, right
}

// door lets in whoever has signed in, in either way. Its requests have no base in their path.
type door struct {
	*console
	passwords *authenticator
	next      http.Handler
	// Both are nil without single sign-on. open serves what must work before a sign-in.
	sso  *signOn
	open http.Handler
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if d.sso != nil && (strings.HasPrefix(r.URL.Path, "/auth/") || strings.HasPrefix(r.URL.Path, "/static/")) {
		ignoreBody(w, r)
		d.open.ServeHTTP(w, r)
		return
	}
	who, signedIn := d.sso.sessionOf(r)
	v, admitted := d.sso.visitorOf(who)
	if !admitted {
		v, admitted = d.passwords.check(r)
	}
	if admitted {
		d.next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitorKey{}, v)))
		return
	}

	ignoreBody(w, r)
	hasPasswords := len(d.passwords.users) > 0
	if hasPasswords && !signedIn {
		w.Header().Set("WWW-Authenticate", `Basic realm="stripe-provider", charset="UTF-8"`)
	}
	switch {
	case d.sso == nil:
		http.Error(w, "Sign in with your name and password for stripe-provider's console.", http.StatusUnauthorized)
	case signedIn:
		d.sso.notAdmitted(who).write(d.console, w)
	default:
		d.sso.askToSignIn(w, r, hasPasswords)
	}
}

// ignoreBody is for a stranger's request, whose body might never come, and would hold the connection.
func ignoreBody(w http.ResponseWriter, r *http.Request) {
	if r.Body != http.NoBody {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now())
	}
}

func (c *console) forOperators(next http.Handler) http.Handler {
	denied := c.problem(http.StatusForbidden, "Only an operator can do this", "You are signed in as a viewer. "+c.whoCanAct())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if visitorOf(r).Operator {
			next.ServeHTTP(w, r)
		} else {
			denied.ServeHTTP(w, r)
		}
	})
}
