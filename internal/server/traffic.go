package server

import (
	"net/http"
	"strings"
	"sync"
	"time"
)

func (p *Parts) onRequest(operation string, status int, took time.Duration) {
	now := p.Ledger.Now()
	p.metrics.request(operation, status, took)
	if operation != "unmatched" { // scanners ask for other paths
		p.traffic.add(now, operation, status, took)
	}
	if status == http.StatusTooManyRequests && p.overload.turnedAway(now) {
		p.Alerts.Raise(overloadAlert)
	}
}

const (
	// trafficMinutes is how far back the shares of errors and of slow reads are taken.
	trafficMinutes = 10
	// slowRead leaves Chargeless 2 s before it gives up.
	slowRead = 3 * time.Second
)

// answers counts some of this replica's.
type answers struct{ all, failed, throttled, reads, slowReads int }

// traffic is the answers of the last minutes.
type traffic struct {
	mu      sync.Mutex
	minutes [trafficMinutes]struct {
		number int64
		answers
	}
}

func (t *traffic) add(now time.Time, operation string, status int, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	number := now.Unix() / 60
	minute := &t.minutes[number%trafficMinutes]
	if minute.number != number {
		minute.number, minute.answers = number, answers{}
	}
	minute.all++
	if status >= http.StatusInternalServerError {
		minute.failed++
	} else if status == http.StatusTooManyRequests {
		minute.throttled++
	}
	if verb, _, _ := strings.Cut(operation, "_"); operation != "get_operation" && (verb == "find" || verb == "get" || verb == "list") {
		minute.reads++
		if took > slowRead {
			minute.slowReads++
		}
	}
}

func (t *traffic) recent(now time.Time) (sum answers) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.minutes {
		if now.Unix()/60-m.number < trafficMinutes {
			sum = answers{sum.all + m.all, sum.failed + m.failed, sum.throttled + m.throttled, sum.reads + m.reads, sum.slowReads + m.slowReads}
		}
	}
	return sum
}
