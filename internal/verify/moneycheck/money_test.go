// Package moneycheck is a property test of what a "succeeded" costs. It builds random
// Stripe accounts in the simulator, sends the real adapter a refund, a cancellation or a
// whole conversation, lets billing run on, and checks the money.
//
// The checks read only the simulator and the contract's JSON, never the product's code.
// Only the staff in a conversation read its advice.
// For a longer search, or to repeat one account:
//
//	go test ./internal/verify/moneycheck -accounts 20000
//	go test ./internal/verify/moneycheck -accounts 1 -seed 1234
package moneycheck

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"stripe-provider/internal/testkit/redistest"
)

const defaultAccounts = 250

var (
	accounts  = flag.Uint64("accounts", defaultAccounts, "how many random accounts each test builds")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first account")
)

func TestRefunds(t *testing.T) {
	t.Parallel()
	search(t, checkRefunds, "succeeded", "pending", "already_refunded", "amount_exceeds_refundable",
		"not_refundable", "x_already_credited", "x_dispute_open", "x_refund_pending", "x_earlier_refund_failed", "x_refunded_meanwhile")
}

func TestCancellations(t *testing.T) {
	t.Parallel()
	search(t, checkCancellation, "succeeded", "already_canceled", "x_managed_by_schedule",
		"x_mixed_intervals", "x_open_invoice", "x_unbilled_usage", "x_prepaid", "x_subscription_paused", "x_subscription_changed")
}

// trial is one random account, the provider that serves it, and what became of them.
type trial struct {
	*account
	provider *provider
	answers  []string
	faults   []string
}

// fault records a broken promise. Its text names the kind, and the account's history has the details.
func (tr *trial) fault(kind string) { tr.faults = append(tr.faults, kind) }

// search runs check on each account, and reports each kind of fault once, with the
// shortest history that shows it. Each of wantAnswers must occur, or the accounts
// would no longer reach what they are meant to.
func search(t *testing.T, check func(*trial), wantAnswers ...string) {
	t.Helper()
	redis := redistest.StartReal(t).Client()
	answers, faults, shortest := map[string]int{}, map[string]int{}, map[string][]string{}
	count := *accounts
	if testing.Short() {
		count /= 10
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		tr := &trial{account: newAccount(seed)}
		tr.provider = startProvider(t, tr.account, redis, fmt.Sprintf("{%d}", seed))
		check(tr)
		tr.provider.stop()

		for _, answer := range tr.answers {
			answers[answer]++
		}
		for _, kind := range tr.faults {
			faults[kind]++
			if faults[kind] == 1 || len(tr.history) < len(shortest[kind]) {
				shortest[kind] = tr.history
			}
		}
	}
	t.Logf("answers: %v", answers)
	for _, kind := range slices.Sorted(maps.Keys(faults)) {
		t.Errorf("%s (%d times), as in:\n%s", kind, faults[kind], strings.Join(shortest[kind], "\n"))
	}
	for _, answer := range wantAnswers {
		if answers[answer] == 0 && count >= defaultAccounts {
			t.Errorf("no account was answered %s", answer)
		}
	}
}

// ask sends a mutation as a dry run and then for real, and returns the second
// answer. The two must agree, and only an accepted mutation may write to Stripe.
func (tr *trial) ask(m mutation, key string) (answer string, accepted bool) {
	dryRun := tr.provider.send(m, "")
	if tr.wroteToStripe() {
		tr.fault("a dry run wrote to Stripe")
	}
	answer = tr.provider.send(m, key)
	accepted = answer == "succeeded" || answer == "pending"
	tr.answers = append(tr.answers, answer)
	tr.note("ask to %s: the dry run says %s, and the real call %s", m, dryRun, answer)
	if wrote := tr.wroteToStripe(); wrote && !accepted {
		tr.fault("a refused call wrote to Stripe")
	}
	if accepted != (dryRun == "would_succeed") || (!accepted && dryRun != answer) {
		tr.fault("the dry run and the real call disagree")
	}
	return answer, accepted
}

// wroteToStripe reports whether a write has been sent since it was last called.
func (tr *trial) wroteToStripe() bool {
	defer tr.sim.ResetRequests()
	return len(tr.sim.RequestsTo("GET", "")) < len(tr.sim.Requests())
}
