package conformance

import (
	"context"
	"fmt"

	"stripe-provider/contract"
)

// planCancel reads the fixture afresh, and returns it with a cancellation at the
// period's end if the server declares that.
func (r *run) planCancel(ctx context.Context) (subscription, contract.Mutation, error) {
	s, err := r.readSubscription(ctx)
	if err == nil && (s.ended() || s.CancelAtPeriodEnd) {
		err = skipf("give a --subscription that is not canceled: this has phase %s and cancel_at_period_end %t",
			s.Phase, s.CancelAtPeriodEnd)
	}
	return s, cancelOf(r.Subscription, r.description.Capabilities.CancelAtPeriodEnd), err
}

func (r *run) checkCancel(ctx context.Context) error {
	_, m, err := r.planCancel(ctx)
	if err != nil {
		return err
	}
	r.canceled = sent{Mutation: m, key: newKey(m.Kind)}
	return r.submit(ctx, &r.canceled)
}

func (r *run) checkCancelReplay(ctx context.Context) error    { return r.submit(ctx, &r.canceled) }
func (r *run) checkCancelOperation(ctx context.Context) error { return r.confirm(ctx, &r.canceled) }

func (r *run) checkCancelConflict(ctx context.Context) error {
	if r.canceled.AtPeriodEnd {
		return during("at once", r.expectConflict(ctx, r.canceled.key, cancelOf(r.Subscription, false)))
	}
	return during("another subscription", r.expectConflict(ctx, r.canceled.key, cancelOf(absent(r.Subscription), false)))
}

func (r *run) checkCancelShown(ctx context.Context) error {
	if r.canceled.pending() {
		return skipf("the cancellation is still pending")
	}
	s, err := r.readSubscription(ctx)
	switch {
	case err != nil:
		return err
	case !r.canceled.AtPeriodEnd:
		return same("phase", s.Phase, contract.PhaseCanceled)
	case s.ended():
		return fmt.Errorf("phase is %s, expected the subscription to run until its period ends", s.Phase)
	}
	return same("cancel_at_period_end", s.CancelAtPeriodEnd, true)
}

func (r *run) checkAlreadyCanceled(ctx context.Context) error {
	return r.expectError(ctx, execute(r.canceled.Mutation, newKey(contract.KindCancel)), contract.AlreadyCanceled)
}
