package mapping

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/form"

	"stripe-provider/contract"
)

// Write is one request to Stripe, whole, so that it can be stored and sent
// again unchanged by a release or a setting that would now build it otherwise.
// Every later release must read its JSON.
type Write struct {
	Method         string     `json:"method"`
	Path           string     `json:"path"`
	IdempotencyKey string     `json:"idempotency_key"`
	Form           url.Values `json:"form"`
}

func newWrite(method, path, key string, params stripe.ParamsContainer) Write {
	values := &form.Values{}
	form.AppendTo(values, params)
	return Write{Method: method, Path: path, IdempotencyKey: key, Form: values.ToValues()}
}

// Precheck is what the facts say of a refund or a cancellation.
type Precheck struct {
	// Refusals is every reason not to go ahead, the one to give first.
	Refusals []contract.Refusal
	// Writes are the requests to make, in order, if there is no refusal.
	Writes []Write
	// FollowUps are the invoices that then need a credit note, after a refund, or
	// voiding, after a cancellation.
	FollowUps []string
	// Snapshot is for the Retry of a later pre-check of the same cancellation.
	Snapshot string
}

// Retry is the past of a key that is taken up again.
type Retry struct {
	ReceivedAt time.Time
	Snapshot   string // of the pre-check whose writes are stored, if one's are
}

func (p *Precheck) refuseIf(holds bool, code contract.Code, message string) {
	if holds {
		p.Refusals = append(p.Refusals, contract.Refusal{Code: code, Message: message})
	}
}

// inLookBack reports whether one of Stripe's times is since a look-back began, if there is one.
func inLookBack(at int64, from time.Time) bool { return !from.IsZero() && at >= from.Unix() }

// lacksItems ends the message of a guard that could not read what it needs.
const lacksItems = "The API key may not read Invoice items: give it that permission, and run `stripe-provider doctor`."

// checkCustomer applies the two guards that finance sets in the Dashboard.
func (p *Precheck) checkCustomer(c *stripe.Customer) {
	p.refuseIf(c != nil && switchedOn(c.Metadata, "chargeless_hold"), contract.MerchantHold,
		"This customer is on hold. Act by hand, or remove chargeless_hold from their metadata in Stripe.")
	p.refuseIf(c != nil && switchedOn(c.Metadata, "chargeless_restricted"), contract.AccountRestricted,
		"This customer is restricted. Act by hand, or remove chargeless_restricted from their metadata in Stripe.")
}

// switchedOn reads what a person typed, so anything but a clear no is a yes.
func switchedOn(metadata map[string]string, name string) bool {
	for key, value := range metadata {
		off := slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(strings.TrimSpace(value)))
		if !off && strings.EqualFold(strings.TrimSpace(key), name) {
			return true
		}
	}
	return false
}
