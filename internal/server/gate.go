package server

import (
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"stripe-provider/contract"
)

// A body is held in memory before its signature can be checked, so these bound
// what strangers can cost: 64 KiB on each connection, and a few of 2 MiB.
const (
	maxConnections = 1024
	maxLargeBodies = 8
)

// gate counts the connections and the requests in flight, and rations large bodies.
type gate struct {
	next                  http.Handler
	inFlight, connections atomic.Int64
	large                 chan struct{}
}

func newGate(next http.Handler) *gate {
	return &gate{next: next, large: make(chan struct{}, maxLargeBodies)}
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.inFlight.Add(1)
	defer g.inFlight.Add(-1)
	if g.connections.Load() > maxConnections/2 {
		w.Header().Set("Connection", "close") // or idle ones could take every place
	}
	if (r.ContentLength < 0 || r.ContentLength > contract.MaxBodyBytes) && strings.Contains(r.URL.Path, "/webhooks/") {
		select {
		case g.large <- struct{}{}:
			defer func() { <-g.large }()
		case <-time.After(2 * time.Second): // both senders deliver again after a 503
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Connection", "close")
			w.WriteHeader(http.StatusServiceUnavailable)
			_ = json.NewEncoder(w).Encode(contract.Errorf(contract.Unavailable, "Too many large deliveries at once."))
			return
		}
	}
	g.next.ServeHTTP(w, r)
}

func (g *gate) count(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		g.connections.Add(1)
	case http.StateClosed, http.StateHijacked:
		g.connections.Add(-1)
	}
}

// awaitIdle returns when no request is in flight, or after limit.
func (g *gate) awaitIdle(limit time.Duration) {
	for deadline := time.Now().Add(limit); g.inFlight.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
}
