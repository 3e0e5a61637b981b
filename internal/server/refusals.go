package server

import (
	"maps"
	"net/http"
	"slices"
	"sync"
)

// keyRefusals remembers the calls for which Stripe refuses the API key, until they work again.
type keyRefusals struct {
	mu     sync.Mutex
	causes map[string]string // by endpoint
	// revoked means that the last refusal was of the API key itself, and not of one permission.
	revoked bool
}

func (k *keyRefusals) refused(endpoint, cause string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.causes == nil {
		k.causes = map[string]string{}
	}
	k.causes[endpoint] = cause
}

func (k *keyRefusals) answered(endpoint string, status int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case status == http.StatusUnauthorized:
		k.revoked = true
	case status == http.StatusOK && k.revoked:
		k.causes, k.revoked = nil, false
	case status == http.StatusOK:
		delete(k.causes, endpoint)
	}
}

// cause is one that still holds, or "".
func (k *keyRefusals) cause() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.causes) == 0 {
		return ""
	}
	return slices.Min(slices.Collect(maps.Values(k.causes)))
}
