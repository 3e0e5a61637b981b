package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"stripe-provider/internal/setup/survey"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

// dashboardNames are the permissions by the names that Stripe's errors give them.
var dashboardNames = map[string]string{
	"balance_read":                    "Balance",
	"balance_transaction_source_read": "Balance transaction source",
	"charge_read":                     "Charges and Refunds",
	"customer_read":                   "Customers",
	"invoice_read":                    "Invoices",
	"payment_intent_read":             "PaymentIntents",
	"plan_read":                       "Prices",
	"product_read":                    "Products",
}

// givenUp is what serving does without each optional permission.
var givenUp = map[string]string{
	"Credit notes": "every credit note on an invoice counts as money already returned, so more refunds go to your team",
	"Transfers":    "every refund of a charge with a transfer_group is refused, unless CONNECT_REFUNDS=platform_pays",
}

// Stripe tries each read that serving needs, and compares clocks.
func Stripe(ctx context.Context, account *stripeadapter.Account) []Finding {
	probed := account.Survey(ctx)
	if len(probed.Probes) == 1 {
		failure := probed.Probes[0].Failure
		fix := "Check that this machine can reach Stripe, and STRIPE_API_BASE if it is set."
		if failure.Verdict == mapping.Denied {
			fix = "Put a current key from Developers → API keys in STRIPE_API_KEY, and check STRIPE_ACCOUNT if it is set."
		}
		return []Finding{{Fail, "stripe", failure.Cause, fix}}
	}

	findings := append(permissions(probed), Finding{
		Note, "stripe", "Write permissions cannot be probed without writing",
		"See that the API key has Write on: " + strings.Join(probed.Writes, ", ") + ". In a sandbox, `check --sandbox` proves the first two.",
	})
	if probed.Search {
		findings = append(findings, Finding{OK, "search", "The account has Search", ""})
	} else {
		findings = append(findings, Finding{
			Warn, "search", "The account has no Search: a phone, an order, a card or an email in different capitals is looked for only among the newest 300 objects",
			"Save customers' emails in lower case. Only Stripe can turn Search on.",
		})
	}
	return append(findings, clock(probed.Skew))
}

func permissions(probed stripeadapter.Survey) []Finding {
	var findings []Finding
	named := map[string]bool{}
	for i, p := range slices.Concat(probed.Probes, probed.Optional) {
		level, consequence := Fail, ""
		if i >= len(probed.Probes) {
			level, consequence = Warn, ". It is optional: without it, "+givenUp[p.Permission]
		}
		switch f := p.Failure; {
		case f == nil:
			findings = append(findings, Finding{OK, "stripe", p.Permission + " can be read, for " + p.For, ""})
		case f.Verdict != mapping.Denied:
			findings = append(findings, Finding{
				level, "stripe", "The read for " + p.For + " failed: " + f.Cause, "Run doctor again. If it still fails, look at the request in Stripe's log.",
			})
		default:
			// One missing permission fails every read that expands its objects.
			permission, access := cmp.Or(dashboardNames[f.Right], p.Permission), "Read"
			if slices.Contains(probed.Writes, permission) {
				access = "Write"
			}
			if !named[permission] {
				named[permission] = true
				findings = append(findings, Finding{
					level, "stripe", "The API key cannot read " + permission + " (" + f.Cause + ")" + consequence,
					"In the Dashboard, under Developers → API keys, edit the key and set " + permission + " to " + access + ".",
				})
			}
		}
	}
	return findings
}

func clock(skew time.Duration) Finding {
	f := Finding{OK, "clock", fmt.Sprintf("This clock is %s from Stripe's", skew.Abs()), ""}
	switch {
	case skew.Abs() > 4*time.Minute: // signatures fail at five
		f.Level = Fail
	case skew.Abs() > 30*time.Second:
		f.Level = Warn
	default:
		return f
	}
	f.Fix = "Turn on NTP. A request signed more than five minutes from this clock is refused."
	return f
}

// Sample warns of each operation that would be hidden or refused for a fifth of
// the newest objects. It sets the size of the sample itself.
func Sample(ctx context.Context, cfg survey.Config) []Finding {
	const fix = "Run `stripe-provider survey`, which names the causes and the settings that change them."
	cfg.Charges, cfg.Subscriptions = 20, 10
	tallies, err := survey.Count(ctx, cfg)
	if err != nil {
		return []Finding{{Warn, "sample", "The sample could not be read: " + err.Error(), fix}}
	}
	var findings []Finding
	for _, t := range tallies {
		unserved := t.Hidden.Count + t.Refused.Count
		message := fmt.Sprintf("%s: %d of a sample of %d would be hidden or refused", t.Operation.Title(), unserved, t.Total)
		switch {
		case t.Total == 0:
		case 5*unserved >= t.Total:
			findings = append(findings, Finding{Warn, "sample", message, fix})
		case t.Unchecked.Count > 0:
			findings = append(findings, Finding{Warn, "sample", fmt.Sprintf("%s, and %d could not be read", message, t.Unchecked.Count), fix})
		default:
			findings = append(findings, Finding{OK, "sample", message, ""})
		}
	}
	return findings
}
