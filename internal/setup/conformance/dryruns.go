package conformance

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"stripe-provider/contract"
)

// Outside a sandbox these are the only mutations that name a fixture. Each is
// a well-formed dry run without a key, as Chargeless's own live check sends.

func (r *run) checkDryRefund(ctx context.Context) error {
	before, m, err := r.planRefund(ctx)
	if err != nil {
		return err
	}
	answered := r.expectWouldSucceed(ctx, m)
	now, err := r.readTransaction(ctx)
	if err != nil {
		return err
	}
	if len(now.Refunds) != len(before.Refunds) || now.remainder() != before.remainder() {
		return fmt.Errorf("refunds changed during a dry run, and the remainder went from %d to %d; expected no change",
			before.remainder(), now.remainder())
	}
	return answered
}

func (r *run) checkDryCancel(ctx context.Context) error {
	if r.verdicts["dry-refund"] == Fail {
		return skipf("needs dry-refund not to fail, as the server may not honour dry_run")
	}
	before, m, err := r.planCancel(ctx)
	if err != nil {
		return err
	}
	answered := r.expectWouldSucceed(ctx, m)
	now, err := r.readSubscription(ctx)
	if err != nil {
		return err
	}
	return first(during("after a dry run", first(
		same("phase", now.Phase, before.Phase),
		same("cancel_at_period_end", now.CancelAtPeriodEnd, before.CancelAtPeriodEnd),
	)), answered)
}

func (r *run) expectWouldSucceed(ctx context.Context, m contract.Mutation) error {
	a, err := r.call(ctx, dryRun(m))
	if err != nil {
		return err
	}
	if a.Status == http.StatusUnprocessableEntity && isGuard(a.code()) {
		return warnf("%s; give a fixture that no guard holds", a)
	}
	got, err := decode[result](a)
	if err != nil {
		return err
	}
	return first(same("status", got.Status, contract.StatusWouldSucceed), got.echoes(m, ""))
}

func (r *run) checkDryOverRefund(ctx context.Context) error {
	t, err := r.readTransaction(ctx)
	if err != nil {
		return err
	}
	amount := contract.Money{AmountMinor: t.remainder() + smallAmount, Currency: t.Amount.Currency}
	return r.expectDryRefusal(ctx, amount, contract.AmountExceedsRefundable)
}

func (r *run) checkDryCurrency(ctx context.Context) error {
	_, m, err := r.planRefund(ctx)
	if err != nil {
		return err
	}
	choices := slices.Concat(r.description.Currencies, []string{"USD", "EUR"})
	other := choices[slices.IndexFunc(choices, func(c string) bool { return c != m.Amount.Currency })]
	err = r.expectDryRefusal(ctx, contract.Money{AmountMinor: m.Amount.AmountMinor, Currency: other}, contract.CurrencyMismatch)
	if !slices.Contains(r.description.Currencies, other) {
		return warnOnly(err) // Chargeless keeps to the currencies declared
	}
	return err
}

func (r *run) expectDryRefusal(ctx context.Context, amount contract.Money, want contract.Code) error {
	// A guard that holds the fixture may come before any other refusal.
	if r.verdicts["dry-refund"] != Pass {
		return skipf("give a --transaction that no guard holds")
	}
	return r.expectError(ctx, dryRun(refundOf(r.Transaction, amount)), want)
}
