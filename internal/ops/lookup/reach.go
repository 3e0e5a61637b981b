package lookup

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"stripe-provider/internal/explain"
	"stripe-provider/internal/stripeapi"
)

// Searchable says what Find takes.
const Searchable = "You can search for a customer's email, a ticket, case or order number, a PAY- or SUB- reference, " +
	"the id of a charge, refund, subscription or customer, or an idempotency key."

// eventTerm matches the terms that only events have.
var eventTerm = regexp.MustCompile(`^(pay-|sub-|(case|ticket)?\d+$)`)

// reach says what the sources could not have held, for a text that found nothing.
func (s *search) reach(text string, customerExists bool) (lines []string) {
	if customerExists {
		lines = append(lines, "Stripe has this customer, and no refund or cancellation of theirs is in the ledger.")
	}
	lines = append(lines, Searchable, s.ledgerReach()+" The report has older refunds. Refunds by hand are only in Stripe.")
	if eventTerm.MatchString(string(termOf(text))) {
		lines = append(lines, "A case or ticket number, or a PAY- or SUB- reference, is found only through Chargeless's events. "+s.eventsReach())
	}
	if strings.Contains(text, "@") && s.cfg.Mapping.GuestCharges {
		lines = append(lines, "A guest is found by email only if they paid through Checkout and, if they typed other capitals, within the last year. Search for the charge or the ticket instead.")
	}
	return lines
}

func (s *search) ledgerReach() string {
	kept := s.Now().Add(-s.ledgerCfg.Retention)
	text := fmt.Sprintf("The ledger keeps a finished operation for %d days.", s.ledgerCfg.Retention/day)
	switch {
	case s.rebuiltAt.IsZero(): // version 0.1.0 did not record it
		return text + " If it was rebuilt in that time, it lacks earlier refusals, and all else from over 30 days before."
	case s.rebuiltAt.After(kept):
		return fmt.Sprintf("%s It was first started or rebuilt on %s, so it has no earlier refusals, and reaches back to %s for refunds and cancellations.",
			text, explain.When(s.rebuiltAt), explain.When(later(kept, s.rebuiltAt.Add(-stripeapi.EventsKept))))
	default:
		return text
	}
}

func (s *search) eventsReach() string {
	if len(s.newest[eventSources[0]].items) == 0 {
		return "None are held. Receiving them needs EVENTS_SECRET."
	}
	// No rebuild restores events.
	kept := s.Now().Add(-s.inbox.Retention())
	return "Those from before " + explain.When(later(kept, s.rebuiltAt)) + " may be gone."
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
