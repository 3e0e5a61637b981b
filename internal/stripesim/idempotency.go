package stripesim

import (
	"net/http"
	"time"
)

const (
	maxKeyLength = 255
	// Stripe may keep a key longer. Pruning at the earliest moment is the worst case.
	keyLifetime = 24 * time.Hour
)

// keyUse is the one execution that an idempotency key allows.
type keyUse struct {
	key       string
	requestID string
	request   string // path and parameters
	started   time.Time
	answer    *response // nil while the request runs
}

type keyStore struct {
	byKey map[string]*keyUse
	byAge []*keyUse
}

// claim reserves the request's key. If it cannot, it returns nil and the answer
// to give in place of executing.
func (k *keyStore) claim(req *Request, now time.Time) (*keyUse, response) {
	if len(req.IdempotencyKey) > maxKeyLength {
		return nil, invalid("", "", "Idempotency keys can be at most %d characters long.", maxKeyLength).response()
	}
	k.prune(now)
	request := req.Path + "?" + req.Form.Encode()
	use := k.byKey[req.IdempotencyKey]
	switch {
	case use == nil:
		use = &keyUse{key: req.IdempotencyKey, requestID: req.ID, request: request, started: now}
		k.byKey[use.key] = use
		k.byAge = append(k.byAge, use)
		return use, response{}
	case use.answer == nil:
		return nil, (&Error{
			Status:  http.StatusConflict,
			Code:    "idempotency_key_in_use",
			Message: "There is currently another in-progress request using this idempotency key.",
		}).response()
	case use.request != request:
		return nil, (&Error{
			Type:    "idempotency_error",
			Message: "Keys for idempotent requests can only be used with the same endpoint and parameters they were first used with.",
		}).response()
	default:
		req.Replayed = true
		replay := *use.answer
		replay.header = http.Header{
			"Idempotent-Replayed": {"true"},
			"Original-Request":    {use.requestID},
			"Stripe-Should-Retry": {"false"},
		}
		return nil, replay
	}
}

// release frees a key whose request leaves nothing to replay.
func (k *keyStore) release(use *keyUse) {
	if k.byKey[use.key] == use {
		delete(k.byKey, use.key)
	}
}

func (k *keyStore) prune(now time.Time) {
	for len(k.byAge) > 0 && now.Sub(k.byAge[0].started) >= keyLifetime {
		k.release(k.byAge[0])
		k.byAge = k.byAge[1:]
	}
}

// SetStoresMissingCharge says whether "No such charge", and every other "No such"
// error, is stored under its idempotency key. At first it is not: in recordings it
// lacks the Stripe-Should-Retry header, as the errors that are not stored do.
func (s *Sim) SetStoresMissingCharge(stores bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storesMissing = stores
}

// SetStoresEmptyUpdates says whether an update of a charge or a subscription with no
// parameters is stored under its idempotency key. At first it is, which nobody has
// confirmed. If not, it is never replayed and leaves a free key free. It still gets
// idempotency_error under a key that another request holds.
func (s *Sim) SetStoresEmptyUpdates(stores bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetsEmptyUpdates = !stores
}

// stores reports whether the outcome of a POST stays under its key. The caller holds the lock.
func (s *Sim) stores(req *Request, failure *Error) bool {
	if failure != nil && failure.early {
		return s.storesMissing && failure.Code == "resource_missing"
	}
	update := req.Is(http.MethodPost, "/v1/charges/") || req.Is(http.MethodPost, "/v1/subscriptions/")
	return !s.forgetsEmptyUpdates || !update || len(req.Form) > 0
}
