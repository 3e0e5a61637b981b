package stripeadapter

import (
	"context"
	"errors"
	"testing"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
)

// At three calls a second, the burst and 3 s of queueing make room for 12 calls.
func TestAdmit_CountsEveryCallOfAMutation(t *testing.T) {
	t.Parallel()
	for kind, want := range map[contract.Kind]int{contract.KindRefund: 4, contract.KindCancel: 3} {
		account := NewAccount(AccountConfig{APIKey: "sk_test_simulated", BaseURL: "http://127.0.0.1", RateLimit: 3})
		admit := func(ctx context.Context, wait bool) error {
			ctx, _ = stripeapi.WithPriority(ctx, ratelimit.Mutation)
			_, err := account.Admit(ctx, kind, wait)
			return err
		}
		admitted := 0
		for admitted <= want && admit(t.Context(), false) == nil {
			admitted++
		}
		if admitted != want {
			t.Errorf("%d of kind %s were admitted", admitted, kind)
		}

		// One that waits is not admitted once its time is over, even with room.
		account = NewAccount(AccountConfig{APIKey: "sk_test_simulated", BaseURL: "http://127.0.0.1"})
		over, end := context.WithCancel(t.Context())
		end()
		if admit(over, true) == nil || errors.Join(admit(over, false), admit(t.Context(), true)) != nil {
			t.Errorf("a %s that waits is not told from one that does not", kind)
		}
	}
}
