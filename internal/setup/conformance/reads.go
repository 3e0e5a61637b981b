package conformance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"stripe-provider/contract"
)

func (r *run) checkDescribe(ctx context.Context) (err error) {
	if r.description, err = fetch[contract.Description](ctx, r, describe()); err != nil {
		return err
	}
	if !r.description.RefundsToOriginalPaymentMethod {
		return warnf("refunds_to_original_payment_method is false, expected true: Chargeless never sends a destination")
	}
	return nil
}

func (r *run) checkCustomer(ctx context.Context) (err error) {
	if r.customer, err = fetch[customer](ctx, r, getCustomer(r.Customer)); err != nil {
		return err
	}
	return first(same("customer_ref", r.customer.CustomerRef, r.Customer), r.recentHistory())
}

// recentHistory only warns, as the contract page's own server keeps older entries.
func (r *run) recentHistory() error {
	// The extra day allows for the server's clock and its time zone.
	oldest := contract.TimeOf(r.Client.Now().Add(-366 * 24 * time.Hour))
	for i, refund := range r.customer.PriorRefunds {
		if refund.At < oldest {
			return warnf("prior_refunds[%d].at is %s, expected the last 365 days", i, refund.At.UTC())
		}
	}
	for i, chargeback := range r.customer.PriorChargebacks {
		if chargeback.At < oldest {
			return warnf("prior_chargebacks[%d].at is %s, expected the last 365 days", i, chargeback.At.UTC())
		}
	}
	return nil
}

func (r *run) checkTransaction(ctx context.Context) (err error) {
	if r.transaction, err = r.readTransaction(ctx); err != nil {
		return err
	}
	return first(same("transaction_ref", r.transaction.TransactionRef, r.Transaction), r.owned(r.transaction.CustomerRef))
}

func (r *run) checkSubscription(ctx context.Context) error {
	s, err := r.readSubscription(ctx)
	if err != nil {
		return err
	}
	return first(same("subscription_ref", s.SubscriptionRef, r.Subscription), r.owned(s.CustomerRef))
}

func (r *run) readTransaction(ctx context.Context) (transaction, error) {
	return fetch[transaction](ctx, r, getTransaction(r.Transaction))
}

func (r *run) readSubscription(ctx context.Context) (subscription, error) {
	return fetch[subscription](ctx, r, getSubscription(r.Subscription))
}

func (r *run) owned(customerRef string) error {
	if r.Customer != "" && customerRef != r.Customer {
		return fmt.Errorf("customer_ref is %s, expected %s, the --customer given", customerRef, r.Customer)
	}
	return nil
}

func (r *run) checkListing(ctx context.Context) error {
	l, err := fetch[listing](ctx, r, listTransactions(r.Customer))
	if err != nil {
		return err
	}
	if err := l.belongsTo(r.Customer); err != nil {
		return err
	}
	// The contract asks for "recent" charges, and does not say how recent.
	listed := slices.ContainsFunc(l.Transactions, func(t transaction) bool { return t.TransactionRef == r.Transaction })
	if r.verdicts["get-transaction"] == Pass && !listed && len(l.Transactions) < contract.MaxListed {
		return warnf("transactions lacks %s, expected it unless the charge is old", r.Transaction)
	}
	return nil
}

// absentProbes asks each operation that takes a reference about one that names nothing.
func (r *run) absentProbes() []probe {
	probes := []probe{
		getCustomer(absent(r.Customer)),
		listTransactions(absent(r.Customer)),
		getTransaction(absent(r.Transaction)),
		dryRun(refundOf(absent(r.Transaction), r.validAmount())),
	}
	if r.description.Capabilities.CancelSubscription {
		probes = append(probes, getSubscription(absent(r.Subscription)), dryRun(cancelOf(absent(r.Subscription), false)))
	}
	return probes
}

func (r *run) checkNotFound(ctx context.Context) error {
	for _, p := range r.absentProbes() {
		if err := r.expectError(ctx, p, contract.NotFound); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) checkUnknownKey(ctx context.Context) error {
	key := newKey(contract.KindRefund)
	o, err := fetch[operationState](ctx, r, getOperation(key))
	if err != nil {
		return err
	}
	return first(same("status", o.Status, contract.StatusUnknown), same("idempotency_key", o.IdempotencyKey, key))
}

// checkUnknownRoute only warns, as Chargeless never leaves the contract's paths.
// For the same reason the last rules of a run do not see its answer.
func (r *run) checkUnknownRoute(ctx context.Context) error {
	kept := len(r.answers)
	err := r.expectError(ctx, get("an unknown path", "/v1/"+absent("")), contract.NotFound)
	r.answers = r.answers[:kept]
	return warnOnly(err)
}

func (r *run) recentAttempts() attemptsQuery {
	// Pages of two, so that even a quiet account has a second one.
	return attemptsQuery{UpdatedSince: contract.TimeOf(r.Client.Now().AddDate(0, 0, -7)), Limit: 2}
}

func (r *run) checkAttempts(ctx context.Context) error {
	const maxPages = 3
	q := r.recentAttempts()
	last := attempt{UpdatedAt: q.UpdatedSince.UTC()}
	for n := 1; n <= maxPages; n++ {
		page, err := fetch[attemptsPage](ctx, r, listAttempts(q))
		if err != nil {
			return during(fmt.Sprintf("page %d", n), err)
		}
		if len(page.Attempts) > q.Limit {
			return fmt.Errorf("page %d: attempts has %d items, expected at most the limit of %d", n, len(page.Attempts), q.Limit)
		}
		if len(page.Attempts) > 0 {
			if !page.Attempts[0].follows(last) {
				return fmt.Errorf("page %d: attempts[0] is out of place, expected it after updated_since and the page before", n)
			}
			last = page.Attempts[len(page.Attempts)-1]
		}
		if !page.HasMore {
			break
		}
		q.Cursor = page.NextCursor
	}
	return nil
}

func (r *run) checkUnknownCursor(ctx context.Context) error {
	q := r.recentAttempts()
	q.Cursor = absent("")
	return r.expectError(ctx, listAttempts(q), contract.InvalidRequest)
}
