package conformance

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

	"stripe-provider/contract"
)

// These rules send mutations that a server must reject as invalid. A server that
// misreads one may execute it, so outside a sandbox they name a made-up reference.

// safeRef returns the fixture in a sandbox, and elsewhere a made-up reference.
func (r *run) safeRef(fixture, readBy string) string {
	if sandbox(r) == nil && r.verdicts[readBy] == Pass {
		return fixture
	}
	return absent(fixture)
}

func (r *run) safeRefund() contract.Mutation {
	return refundOf(r.safeRef(r.Transaction, "get-transaction"), r.validAmount())
}

// safeMutations has one mutation of each kind that the server declares.
func (r *run) safeMutations() []contract.Mutation {
	mutations := []contract.Mutation{r.safeRefund()}
	if r.description.Capabilities.CancelSubscription {
		mutations = append(mutations, cancelOf(r.safeRef(r.Subscription, "get-subscription"), false))
	}
	return mutations
}

// validAmount is an amount that a server has no reason to call unreadable.
func (r *run) validAmount() contract.Money {
	m := contract.Money{AmountMinor: smallAmount, Currency: "USD"}
	switch {
	case r.transaction.Amount.Currency != "":
		m.Currency = r.transaction.Amount.Currency
	case len(r.description.Currencies) > 0:
		m.Currency = r.description.Currencies[0]
	}
	return m
}

// expectInvalid expects 400 for p, which is m made invalid. The contract does
// not say whether 400 or 404 comes first, so a 404 for no fixture proves nothing.
func (r *run) expectInvalid(ctx context.Context, m contract.Mutation, p probe) error {
	a, err := r.call(ctx, p)
	if err != nil {
		return err
	}
	if a.Status == http.StatusNotFound && m.TargetRef != r.Transaction && m.TargetRef != r.Subscription {
		return warnf("%s for a made-up reference, expected 400 invalid_request; --sandbox tries the fixture", a)
	}
	return a.is(contract.InvalidRequest)
}

func editBody(p probe, old, replacement string) probe {
	p.Body = bytes.Replace(p.Body, []byte(old), []byte(replacement), 1)
	return p
}

func amountMember(literal string) string { return `"amount_minor":` + literal }

var smallAmountMember = amountMember(fmt.Sprint(smallAmount))

func (r *run) checkInvalidBodies(ctx context.Context) error {
	var errs []error
	try := func(what string, m contract.Mutation, p probe) {
		errs = append(errs, during(what, r.expectInvalid(ctx, m, p)))
	}
	for _, m := range r.safeMutations() {
		try("a body that is not JSON", m, editBody(dryRun(m), `true}`, `true`))
		if m.Kind == contract.KindCancel {
			try("no at_period_end", m, editBody(dryRun(m), `"at_period_end":false,`, ""))
			continue
		}
		try("no amount_minor", m, editBody(dryRun(m), smallAmountMember+",", ""))
		for _, literal := range []string{`0`, `-100`, `1.5`, `"100"`} {
			try("amount_minor "+literal, m, editBody(dryRun(m), smallAmountMember, amountMember(literal)))
		}
	}
	return worst(errs)
}

// checkFloatAmount only warns: JavaScript cannot tell 100.0 from 100, so the
// contract page's own server accepts what its text forbids.
func (r *run) checkFloatAmount(ctx context.Context) error {
	p := editBody(dryRun(r.safeRefund()), smallAmountMember, smallAmountMember+".0")
	return warnOnly(during("amount_minor 100.0", r.expectError(ctx, p, contract.InvalidRequest)))
}

func (r *run) checkKeyRequired(ctx context.Context) error {
	var errs []error
	for _, m := range r.safeMutations() {
		errs = append(errs, r.expectInvalid(ctx, m, execute(m, "")))
	}
	return worst(errs)
}

// checkDryRunKey only warns: the page's server answers 400, but its text says
// no more than that Chargeless never sends such a request.
func (r *run) checkDryRunKey(ctx context.Context) error {
	var errs []error
	for _, m := range r.safeMutations() {
		p := dryRun(m)
		p.Key = newKey(m.Kind)
		errs = append(errs, r.expectInvalid(ctx, m, p))
	}
	return warnOnly(first(errs...))
}
