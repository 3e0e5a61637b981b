package conformance

import (
	"encoding/json"
	"time"

	"stripe-provider/contract"
)

// These are the parts of answers that rules read. Package contract's types
// hold what this provider writes, which is less than any provider may: a
// numeric attribute, or a fraction of a second. Here a null string is empty.

type customer struct {
	CustomerRef      string         `json:"customer_ref"`
	Emails           []string       `json:"emails"`
	Phones           []string       `json:"phones"`
	PriorRefunds     []listedRefund `json:"prior_refunds"`
	PriorChargebacks []struct {
		At contract.Time `json:"at"`
	} `json:"prior_chargebacks"`
}

type listedRefund struct {
	At             contract.Time  `json:"at"`
	Amount         contract.Money `json:"amount"`
	IdempotencyKey string         `json:"idempotency_key"`
	ReversedAt     contract.Time  `json:"reversed_at"`
}

type transaction struct {
	TransactionRef string               `json:"transaction_ref"`
	CustomerRef    string               `json:"customer_ref"`
	OrderRef       string               `json:"order_ref"`
	State          contract.State       `json:"state"`
	Amount         contract.Money       `json:"amount"`
	RefundRoute    contract.RefundRoute `json:"refund_route"`
	CardLast4      string               `json:"card_last4"`
	Disputed       bool                 `json:"disputed"`
	Refunds        []listedRefund       `json:"refunds"`
}

// remainder is what Chargeless would hold to be refundable, in minor units.
func (t transaction) remainder() int64 {
	left := t.Amount.AmountMinor
	for _, refund := range t.Refunds {
		if refund.ReversedAt == 0 {
			left -= refund.Amount.AmountMinor
		}
	}
	return left
}

type subscription struct {
	SubscriptionRef   string         `json:"subscription_ref"`
	CustomerRef       string         `json:"customer_ref"`
	Phase             contract.Phase `json:"phase"`
	CancelAtPeriodEnd bool           `json:"cancel_at_period_end"`
}

func (s subscription) ended() bool {
	return s.Phase == contract.PhaseCanceled || s.Phase == contract.PhaseExpired
}

type listing struct {
	Transactions  []transaction  `json:"transactions"`
	Subscriptions []subscription `json:"subscriptions"`
}

// result is the answer to either mutation.
type result struct {
	IdempotencyKey  string          `json:"idempotency_key"`
	Status          contract.Status `json:"status"`
	TransactionRef  string          `json:"transaction_ref"`
	Amount          contract.Money  `json:"amount"`
	RefundRef       string          `json:"refund_ref"`
	ProcessedAt     contract.Time   `json:"processed_at"`
	SubscriptionRef string          `json:"subscription_ref"`
	AtPeriodEnd     bool            `json:"at_period_end"`
	EffectiveAt     contract.Time   `json:"effective_at"`
}

func (r result) target(kind contract.Kind) string {
	if kind == contract.KindRefund {
		return r.TransactionRef
	}
	return r.SubscriptionRef
}

type operationState struct {
	IdempotencyKey string            `json:"idempotency_key"`
	Status         contract.Status   `json:"status"`
	Operation      contract.Kind     `json:"operation"`
	TargetRef      string            `json:"target_ref"`
	Result         *json.RawMessage  `json:"result"`
	Refusal        *contract.Refusal `json:"refusal"`
	ReversedAt     contract.Time     `json:"reversed_at"`
}

type attempt struct {
	AttemptRef string    `json:"attempt_ref"`
	UpdatedAt  time.Time `json:"updated_at"`
}

func (a attempt) follows(b attempt) bool {
	return a.UpdatedAt.After(b.UpdatedAt) || a.UpdatedAt.Equal(b.UpdatedAt) && a.AttemptRef > b.AttemptRef
}

type attemptsPage struct {
	Attempts   []attempt `json:"attempts"`
	NextCursor string    `json:"next_cursor"`
	HasMore    bool      `json:"has_more"`
}

type envelope struct {
	Error struct {
		Code      contract.Code `json:"code"`
		Message   string        `json:"message"`
		Retryable bool          `json:"retryable"`
	} `json:"error"`
}
