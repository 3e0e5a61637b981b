// Package survey tells what share of a Stripe account some settings would serve.
// It runs the real mapping and pre-checks on the newest objects, and only reads.
package survey

import (
	"context"
	"slices"
	"time"

	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

// Settings are those that decide what is served.
type Settings struct {
	Mapping     mapping.Options
	Currencies  []string         // empty for all
	DailyLimits map[string]int64 // nil for none
}

// Config says what to survey.
type Config struct {
	Account  *stripeadapter.Account
	Settings Settings
	// Charges and Subscriptions are the size of the sample.
	Charges, Subscriptions int
	// Progress, if set, is called by one goroutine at a time.
	Progress func(what string, count int)
}

// Operation is what Chargeless might ask for.
type Operation string

// The operations, in the order of a report.
const (
	Refund            Operation = "refund"
	CancelAtPeriodEnd Operation = "cancel_at_period_end"
	CancelAtOnce      Operation = "cancel_at_once"
)

var operations = []Operation{Refund, CancelAtPeriodEnd, CancelAtOnce}

// Outcome is what would become of an operation.
type Outcome string

// The outcomes.
const (
	Served      Outcome = "served"
	Hidden      Outcome = "hidden"        // Chargeless cannot see the object
	Refused     Outcome = "refused"       // a person must do it
	NothingToDo Outcome = "nothing_to_do" // as with a charge that is already refunded
	Unchecked   Outcome = "unchecked"     // a read from Stripe failed
)

// Share is a part of a sample.
type Share struct {
	Count   int `json:"count"`
	Percent int `json:"percent"`
}

func shareOf(count, total int) Share { return Share{count, (200*count + total) / (2 * max(total, 1))} }

// Tally counts the outcomes of one operation.
type Tally struct {
	Operation   Operation `json:"operation"`
	Total       int       `json:"total"`
	Served      Share     `json:"served"`
	Hidden      Share     `json:"hidden"`
	Refused     Share     `json:"refused"`
	NothingToDo Share     `json:"nothing_to_do"`
	Unchecked   Share     `json:"unchecked"`
}

// Cause is one reason why an operation would not be served.
type Cause struct {
	Operation Operation `json:"operation"`
	Outcome   Outcome   `json:"outcome"`
	Code      string    `json:"code"`
	Share
	// Later counts those that meet this cause only once an earlier one is removed.
	Later   int    `json:"later"`
	Example string `json:"example"` // a charge's or a subscription's id
	Reason  string `json:"reason"`
	Setting string `json:"setting,omitempty"` // that would change the outcome
	Accepts string `json:"accepts,omitempty"` // what the merchant accepts by it
}

// Report is the result of a survey.
type Report struct {
	Tallies   []Tally   `json:"tallies"`
	Causes    []Cause   `json:"causes"`
	OrderRefs OrderRefs `json:"order_refs"`
	// Findings say which of the newest payers a search would miss.
	Findings []Finding `json:"finding_payers"`
	// Taxed is the charges that paid an invoice with tax, whose refunds need credit notes.
	Taxed  Share   `json:"taxed_invoices"`
	Limits []Limit `json:"daily_limits"`
	// Unpriced are the currencies of subscriptions that the limits would leave out.
	Unpriced []string `json:"currencies_without_limit,omitempty"`
	// Voids is what OPEN_INVOICES=void gives away, if it is set or suggested.
	Voids Voids `json:"voids,omitzero"`
	// Lines are the settings to change, as NAME=value, and WithLines what they would serve.
	Lines     []string `json:"lines"`
	WithLines []Tally  `json:"tallies_with_lines"`
}

// Count tallies a sample under the present settings, and suggests nothing.
func Count(ctx context.Context, cfg Config) ([]Tally, error) {
	s, err := readSample(ctx, cfg)
	if err != nil {
		return nil, err
	}
	trials := s.trials()
	if err := tryAll(ctx, cfg, cfg.Settings, trials); err != nil {
		return nil, err
	}
	return tally(trials), nil
}

// Run tallies a sample, then tries what was not served again under the settings that
// it suggests, since removing one cause can uncover another.
func Run(ctx context.Context, cfg Config) (Report, error) {
	s, err := readSample(ctx, cfg)
	if err != nil {
		return Report{}, err
	}
	trials := s.trials()
	if err := tryAll(ctx, cfg, cfg.Settings, trials); err != nil {
		return Report{}, err
	}
	now := time.Now()
	if err := s.readBackground(ctx, cfg, now); err != nil {
		return Report{}, err
	}
	report := Report{Tallies: tally(trials), Taxed: s.taxed(), Limits: s.limits(now)}

	suggested, limitLines := withLimits(cfg.Settings, report.Limits)
	report.OrderRefs, suggested.Mapping = s.orderRefs(cfg.Settings.Mapping)
	report.Unpriced = s.unpriced(suggested.DailyLimits)
	var lines []string
	for {
		lines = append(lines, applyRemedies(&suggested.Mapping, trials)...)
		again := slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return !t.worthRetrying(lines) })
		if len(again) == 0 {
			break
		}
		if err := tryAll(ctx, cfg, suggested, again); err != nil {
			return Report{}, err
		}
	}
	lines = append(lines, orderLines(cfg.Settings.Mapping, suggested.Mapping)...)
	if report.Taxed.Count > 0 && !cfg.Settings.Mapping.CreditNotes {
		lines = append(lines, "CREDIT_NOTES=true")
	}
	report.Lines = append([]string{}, slices.Concat(lines, limitLines)...)
	report.Causes, report.WithLines = causes(trials), tally(trials)
	if report.Findings, err = s.findPayers(ctx, cfg, suggested.Mapping, now); err != nil {
		return Report{}, err
	}
	report.Voids, err = voids(ctx, cfg.Account.Client(), trials, now)
	return report, err
}

func (s sample) taxed() Share {
	count := 0
	for _, p := range s.payments {
		if invoice := p.Charge.Invoice; invoice != nil && invoice.Tax > 0 {
			count++
		}
	}
	return shareOf(count, len(s.payments))
}

func tally(trials []*trial) []Tally {
	tallies := make([]Tally, len(operations))
	for i, operation := range operations {
		total, counts := 0, map[Outcome]int{}
		for _, t := range trials {
			if t.operation == operation {
				total++
				counts[t.latest().outcome]++
			}
		}
		share := func(o Outcome) Share { return shareOf(counts[o], total) }
		tallies[i] = Tally{operation, total, share(Served), share(Hidden), share(Refused), share(NothingToDo), share(Unchecked)}
	}
	return tallies
}

// causes lists them by operation, the commonest first.
func causes(trials []*trial) []Cause {
	all := []Cause{}
	for _, counted := range tally(trials) {
		var found []Cause
		for _, t := range trials {
			for round, r := range t.results {
				if t.operation != counted.Operation || r.outcome == Served {
					continue
				}
				i := slices.IndexFunc(found, func(c Cause) bool { return c.Code == r.code })
				if i < 0 {
					i, found = len(found), append(found, describe(t, r))
				}
				if round == 0 {
					found[i].Share = shareOf(found[i].Count+1, counted.Total)
				} else if r.code != t.results[round-1].code {
					found[i].Later++
				}
			}
		}
		slices.SortStableFunc(found, func(a, b Cause) int { return b.Count + b.Later - a.Count - a.Later })
		all = append(all, found...)
	}
	return all
}
