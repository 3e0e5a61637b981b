package stripesim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const ownAccountID = "acct_1SimulatedShop00"

// permissions names the group of a restricted key's rights that covers each kind.
var permissions = map[kind]string{
	kindBalance:      "balance",
	kindCharge:       "charge",
	kindCustomer:     "customer",
	kindDispute:      "dispute",
	kindEvent:        "event",
	kindIntent:       "payment_intent",
	kindInvoice:      "invoice",
	kindItem:         "subscription",
	kindPrice:        "plan",
	kindProduct:      "product",
	kindRefund:       "charge",
	kindSchedule:     "subscription",
	kindSession:      "checkout_session",
	kindSubscription: "subscription",
	kindTransaction:  "balance",
}

// Deny takes rights from the key, such as "charge_write" or "plan_read". Denying
// a read denies the write too, and every expansion that reaches the type.
func (s *Sim) Deny(rights ...string) { s.setDenied(rights, true) }

// Allow gives back rights taken by [Sim.Deny].
func (s *Sim) Allow(rights ...string) { s.setDenied(rights, false) }

func (s *Sim) setDenied(rights []string, denied bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, right := range rights {
		right = strings.TrimPrefix(right, "rak_")
		if !knownRight(right) {
			panic(fmt.Sprintf("stripesim: no right %q", right))
		}
		s.denied[right] = denied
	}
}

func knownRight(right string) bool {
	for _, group := range permissions {
		if right == group+"_read" || right == group+"_write" {
			return true
		}
	}
	return false
}

// RevokeKey makes every call a 401 until [Sim.RestoreKey].
func (s *Sim) RevokeKey() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revoked = true
}

// RestoreKey undoes [Sim.RevokeKey].
func (s *Sim) RestoreKey() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revoked = false
}

func (r *Request) apiKey() string {
	if key, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return key
	}
	return ""
}

// maskedKey is as much of the key as Stripe quotes in an error.
func (r *Request) maskedKey() string {
	const head, tail = len("rk_test_"), 4
	key := r.apiKey()
	if len(key) <= head+tail {
		return key
	}
	return key[:head] + strings.Repeat("*", len(key)-head-tail) + key[len(key)-tail:]
}

// authenticate returns the account that the request acts on.
func (s *Sim) authenticate(req *Request) (*account, *Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, connected := req.apiKey(), req.Header.Get("Stripe-Account")
	known := key == s.opts.Key
	if s.opts.Key == "" {
		known = strings.HasPrefix(key, "sk_") || strings.HasPrefix(key, "rk_")
	}
	switch {
	case key == "":
		return nil, &Error{Status: http.StatusUnauthorized, Message: "You did not provide an API key."}
	case !known || s.revoked:
		return nil, &Error{Status: http.StatusUnauthorized, Message: "Invalid API Key provided: " + req.maskedKey()}
	case connected != "" && connected != s.opts.Account:
		return nil, &Error{
			Status:  http.StatusForbidden,
			Code:    "account_invalid",
			Message: fmt.Sprintf("The provided key '%s' does not have access to account '%s'.", req.maskedKey(), connected),
		}
	case strings.Contains(key, "k_live_") != s.opts.Live:
		return s.otherMode, nil
	case connected != s.opts.Account:
		return s.platform, nil
	default:
		return s.main, nil
	}
}

func (s *Sim) authorize(req *Request, target kind, expanded []kind) *Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if group := permissions[target]; req.Method != http.MethodGet && (s.denied[group+"_write"] || s.denied[group+"_read"]) {
		return s.forbidden(req, group+"_write")
	}
	for _, k := range slices.Concat([]kind{target}, expanded) {
		if right := permissions[k] + "_read"; s.denied[right] {
			return s.forbidden(req, right)
		}
	}
	return nil
}

func (s *Sim) forbidden(req *Request, right string) *Error {
	return &Error{Status: http.StatusForbidden, Message: fmt.Sprintf(
		"The provided key '%s' does not have the required permissions for this endpoint on account '%s'. "+
			"Having the 'rak_%s' permission would allow this request to continue.",
		req.maskedKey(), cmp.Or(s.opts.Account, ownAccountID), right)}
}
