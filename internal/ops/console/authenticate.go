package console

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"hash/maphash"
	"log/slog"
	"net/http"
	"sync"
	"time"
)

// User is someone who may sign in.
type User struct {
	Name, Password string
	// Operator may also pause, resume, add notes and resolve.
	Operator bool
}

// visitor is the User of a request, without the password.
type visitor struct {
	Name     string
	Operator bool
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
		a.users = append(a.users, credential{sha256.Sum256([]byte(u.Name)), sha256.Sum256([]byte(u.Password)), visitor{u.Name, u.Operator}})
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

func (a *authenticator) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A browser's first request has no password, and is no guess.
		if name, password, given := r.BasicAuth(); given {
			v, right := a.verify(name, password)
			time.Sleep(a.delay(name, right)) // even if the client hangs up, or that would save it the wait
			if right {
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitorKey{}, v)))
				return
			}
			// The name is not logged: it may be a password typed in the wrong box.
			a.log.WarnContext(r.Context(), "console: wrong name or password", "remote_addr", r.RemoteAddr)
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now()) // a body that never comes would hold the connection
		w.Header().Set("WWW-Authenticate", `Basic realm="stripe-provider", charset="UTF-8"`)
		http.Error(w, "Sign in with your name and password for stripe-provider's console.", http.StatusUnauthorized)
	})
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
