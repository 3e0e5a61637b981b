package survey

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/cache"
	"stripe-provider/contract"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

// maxPayers is how many are looked for. Each search takes several calls.
const maxPayers = 30

// Way is what a payer may give to be found by.
type Way string

// The ways, in the order of a report.
const (
	ByEmail         Way = "email" // in lower case
	ByOrderNumber   Way = "order_number"
	ByInvoiceNumber Way = "invoice_number"
	ByReceiptNumber Way = "receipt_number"
)

// Finding counts the payers whom a search with nothing else would miss.
type Finding struct {
	By     Way   `json:"by"`
	Payers int   `json:"payers"` // who have such a thing to give
	Missed Share `json:"missed"`
	// MissedWithLines is under the suggested settings, and Example a charge of such a payer.
	MissedWithLines Share  `json:"missed_with_lines"`
	Example         string `json:"example,omitempty"`
	// Unchecked is those for whom a read from Stripe failed. They count as missed.
	Unchecked int `json:"unchecked"`
}

// ask is one way in which one payer may ask.
type ask struct {
	by     Way
	charge *stripe.Charge
	query  contract.CustomerQuery

	found, failed bool
}

// asks takes the newest charge of each of the newest payers. orderKeys are those that may hold what a payer has seen.
func (s sample) asks(orderKeys []string) (asks []*ask) {
	var payers []string
	for _, p := range s.payments {
		c := p.Charge
		email := s.emailOf(c)
		payer := cmp.Or(email, cmp.Or(c.Customer, mapping.Guest(c)).ID)
		if len(payers) == maxPayers || slices.Contains(payers, payer) {
			continue
		}
		payers = append(payers, payer)
		asks = append(asks, &ask{by: ByEmail, charge: c, query: contract.CustomerQuery{Email: email}})
		var numbers []string
		add := func(by Way, number string) {
			if number != "" && !slices.Contains(numbers, number) {
				numbers, asks = append(numbers, number), append(asks, &ask{by: by, charge: c, query: contract.CustomerQuery{OrderRef: number}})
			}
		}
		for _, key := range orderKeys {
			add(ByOrderNumber, under(key).OrderRef(c, s.sessions))
		}
		if c.Invoice != nil {
			add(ByInvoiceNumber, c.Invoice.Number)
		}
		add(ByReceiptNumber, c.ReceiptNumber)
	}
	return asks
}

// emailOf is the address from which a charge's payer would write.
func (s sample) emailOf(c *stripe.Charge) string {
	var saved, typed string
	if c.Customer != nil {
		saved = c.Customer.Email
		if addresses := mapping.Emails(saved); len(addresses) > 0 {
			saved = addresses[0]
		}
	}
	if session := s.sessions.Of(c); session != nil {
		typed = mapping.CheckoutEmail(session)
	}
	return strings.ToLower(strings.TrimSpace(cmp.Or(saved, typed, mapping.Guest(c).Email)))
}

// findPayers runs the real search under the present options, and again under the suggested ones.
func (s sample) findPayers(ctx context.Context, cfg Config, suggested mapping.Options, now time.Time) ([]Finding, error) {
	asks, findings := s.asks(suggested.OrderRefKeys), []Finding{}
	missed := func(by Way) (payers, missing []string) {
		for _, a := range asks {
			if a.by == by {
				payers = append(payers, a.charge.ID)
			}
			if a.by == by && !a.found {
				missing = append(missing, a.charge.ID)
			}
		}
		return slices.Compact(payers), slices.Compact(missing)
	}
	if err := s.askAll(ctx, cfg, cfg.Settings.Mapping, asks, now); err != nil {
		return nil, err
	}
	for _, by := range []Way{ByEmail, ByOrderNumber, ByInvoiceNumber, ByReceiptNumber} {
		if payers, missing := missed(by); len(payers) > 0 {
			findings = append(findings, Finding{By: by, Payers: len(payers), Missed: shareOf(len(missing), len(payers))})
		}
	}
	if err := s.askAll(ctx, cfg, suggested, asks, now); err != nil {
		return nil, err
	}
	for i, f := range findings {
		_, missing := missed(f.By)
		findings[i].MissedWithLines, findings[i].Example = shareOf(len(missing), f.Payers), cmp.Or(missing...)
		for _, a := range asks {
			if a.by == f.By && a.failed {
				findings[i].Unchecked++
			}
		}
	}
	return findings, nil
}

// askAll makes no call for a payer who was found before, or who cannot be under these options.
func (s sample) askAll(ctx context.Context, cfg Config, options mapping.Options, asks []*ask, now time.Time) error {
	// The sample's sessions stand in for the Checkout index, which needs Redis.
	indexed := slices.DeleteFunc(s.sessionsWithCharges(), func(session *stripe.CheckoutSession) bool {
		return now.Sub(time.Unix(session.Created, 0)) > cache.MaxHintAge
	})
	account := cfg.Account.WithMapping(options).WithHints(func(_ context.Context, hint mapping.Hint) ([]string, error) {
		return options.Hinted(indexed, hint), nil
	})
	var (
		mu   sync.Mutex
		done int
	)
	return parallel.ForEach(stripeapi.WithRetries(stripeapi.Optional(ctx)), asks, func(ctx context.Context, _ int, a *ask) error {
		switch order := a.query.OrderRef; {
		case a.query == contract.CustomerQuery{}, options.Owner(a.charge) == "", order != "" && order != options.OrderRef(a.charge, s.sessions):
			a.found, a.failed = false, false
		case !a.found:
			var err error
			a.found, err = a.try(ctx, account, now)
			a.failed = err != nil
		}
		mu.Lock()
		defer mu.Unlock()
		done++
		cfg.progress(fmt.Sprintf("of %d searches done", len(asks)), done)
		return ctx.Err()
	})
}

func (s sample) sessionsWithCharges() (sessions mapping.Sessions) {
	for _, p := range s.payments {
		if session := s.sessions.Of(p.Charge); session != nil {
			linked := *session
			linked.PaymentIntent = &stripe.PaymentIntent{LatestCharge: &stripe.Charge{ReceiptNumber: p.Charge.ReceiptNumber}}
			linked.Invoice, linked.PaymentIntent.LatestCharge.PaymentIntent = nil, linked.PaymentIntent
			sessions = append(sessions, &linked)
		}
	}
	return sessions
}

func (a *ask) try(ctx context.Context, account *stripeadapter.Account, now time.Time) (bool, error) {
	found, err := account.FindCustomers(ctx, a.query, now)
	if err != nil || a.charge.Customer != nil {
		return err == nil && slices.Contains(found, a.charge.Customer.ID), err
	}
	// A guest may be named after another of their charges.
	owners, err := account.FindCustomers(ctx, contract.CustomerQuery{TransactionRef: a.charge.ID}, now)
	return len(owners) > 0 && slices.Contains(found, owners[0]), err
}
