package stripesim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const ownAccountID = "acct_1SimulatedShop00"

// permissionGroup is a row of a restricted key's settings: its name in the API,
// before _read or _write, and its label in the Dashboard.
type permissionGroup struct{ name, label string }

var permissionGroups = map[kind]permissionGroup{
	kindBalance:    {"balance", "Balance"},
	kindCharge:     {"charge", "Charges and Refunds"},
	kindCreditNote: {"credit_note", "Credit Notes"},
	kindCustomer:   {"customer", "Customers"},
	kindDispute:    {"dispute", "Payment Disputes"},
	kindEvent:      {"event", "Events"},
	kindIntent:     {"payment_intent", "PaymentIntents"},
	kindInvoice:    {"invoice", "Invoices"},
	// Probably part of Invoices at Stripe. It is apart here so that it can be denied alone.
	kindInvoiceItem:  {"invoice_item", "Invoice Items"},
	kindItem:         {"subscription", "Subscriptions"},
	kindLine:         {"invoice", "Invoices"},
	kindPrice:        {"plan", "Prices"},
	kindProduct:      {"product", "Products"},
	kindRefund:       {"charge", "Charges and Refunds"},
	kindSchedule:     {"subscription", "Subscriptions"},
	kindSession:      {"checkout_session", "Checkout Sessions"},
	kindSubscription: {"subscription", "Subscriptions"},
	kindTransaction:  {"balance", "Balance"},
	kindTransfer:     {"transfer", "Transfers"},
}

// Deny takes permissions from the key, such as "charge_write" or "plan_read". Denying
// a read denies the write too, and every expansion that reaches the type.
func (s *Sim) Deny(permissions ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, permission := range permissions {
		s.denied[mustBePermission(permission)] = true
	}
}

// Allow gives back permissions taken by [Sim.Deny].
func (s *Sim) Allow(permissions ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, permission := range permissions {
		delete(s.denied, mustBePermission(permission))
	}
}

// AllowOnly leaves the key these permissions and no other. A write includes its read.
func (s *Sim) AllowOnly(permissions ...string) {
	for _, group := range permissionGroups {
		s.Deny(group.name+"_read", group.name+"_write")
	}
	for _, permission := range permissions {
		s.Allow(permission, strings.Replace(permission, "_write", "_read", 1))
	}
}

// SetCurrentPermissionError chooses how a 403 names a missing permission: as Stripe
// does today, with the code more_permissions_required, or as it used to, with no
// code and the prefix rak_. Both still occur. The older one is the default.
func (s *Sim) SetCurrentPermissionError(current bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.currentPermissionError = current
}

func mustBePermission(permission string) string {
	permission = strings.TrimPrefix(permission, "rak_")
	for _, group := range permissionGroups {
		if permission == group.name+"_read" || permission == group.name+"_write" {
			return permission
		}
	}
	panic(fmt.Sprintf("stripesim: no permission %q", permission))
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
		known = strings.HasPrefix(key, "sk_") || strings.HasPrefix(key, "rk_") || strings.HasPrefix(key, "rkcs_")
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
	case strings.Contains(key, "_live_") != s.opts.Live:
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
	if group := permissionGroups[target]; req.Method != http.MethodGet && (s.denied[group.name+"_write"] || s.denied[group.name+"_read"]) {
		return s.forbidden(req, group, "Write")
	}
	for _, k := range slices.Concat([]kind{target}, expanded) {
		if group := permissionGroups[k]; s.denied[group.name+"_read"] {
			return s.forbidden(req, group, "Read")
		}
	}
	return nil
}

func (s *Sim) forbidden(req *Request, group permissionGroup, level string) *Error {
	permission := group.name + "_" + strings.ToLower(level)
	denial := fmt.Sprintf("The provided key '%s' does not have the required permissions for this endpoint on account '%s'.",
		req.maskedKey(), cmp.Or(s.opts.Account, ownAccountID))
	if s.currentPermissionError {
		return &Error{Status: http.StatusForbidden, Code: "more_permissions_required", Message: fmt.Sprintf(
			"Permission denied. %s Enabling %s %s ('%s') permissions on this key would allow this request to continue.",
			denial, group.label, level, permission)}
	}
	return &Error{Status: http.StatusForbidden, Message: fmt.Sprintf(
		"%s Having the 'rak_%s' permission would allow this request to continue.", denial, permission)}
}
