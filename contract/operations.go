package contract

import "time"

// Kind names one of the two mutations.
type Kind string

// The mutations.
const (
	KindRefund Kind = "refund"
	KindCancel Kind = "cancel_subscription"
)

// Status is the outcome of a mutation, as far as it is known.
type Status string

// The statuses. A result is succeeded, pending or would_succeed; an operation
// is succeeded, pending, failed or unknown.
const (
	StatusSucceeded    Status = "succeeded"
	StatusPending      Status = "pending"
	StatusWouldSucceed Status = "would_succeed"
	StatusFailed       Status = "failed"
	StatusUnknown      Status = "unknown"
)

// Result is a RefundResult or a CancelResult.
type Result interface{ result() }

// RefundResult answers refund.
type RefundResult struct {
	IdempotencyKey *string `json:"idempotency_key"`
	Status         Status  `json:"status"`
	TransactionRef string  `json:"transaction_ref"`
	Amount         Money   `json:"amount"`
	RefundRef      *string `json:"refund_ref"`
	ProcessedAt    Time    `json:"processed_at,omitempty"`
}

// CancelResult answers cancel_subscription.
type CancelResult struct {
	IdempotencyKey  *string `json:"idempotency_key"`
	Status          Status  `json:"status"`
	SubscriptionRef string  `json:"subscription_ref"`
	AtPeriodEnd     bool    `json:"at_period_end"`
	EffectiveAt     Time    `json:"effective_at"`
}

func (RefundResult) result() {}
func (CancelResult) result() {}

// Operation answers get_operation. For an unknown key only the first two
// fields are set.
type Operation struct {
	IdempotencyKey string   `json:"idempotency_key"`
	Status         Status   `json:"status"`
	Operation      Kind     `json:"operation,omitempty"`
	TargetRef      string   `json:"target_ref,omitempty"`
	Result         Result   `json:"result,omitempty"`
	Refusal        *Refusal `json:"refusal,omitempty"`
	ReversedAt     Time     `json:"reversed_at,omitempty"`
	UpdatedAt      Time     `json:"updated_at,omitempty"`
}

// Refusal is the promise that a key has not executed and never will.
type Refusal struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Effect is what a key has done: a refund or cancellation that exists at the
// processor, with what its stamp says was asked. The reason is empty if it was
// edited away.
type Effect struct {
	Key         string
	Request     Mutation
	Ref         string // of the refund, or of the subscription
	Status      Status // pending, succeeded or failed
	CreatedAt   Time
	EffectiveAt Time
	FailedAt    Time // zero if the processor does not say
	// FailureReason is the processor's code for why a refund failed.
	FailureReason string
	// ActionRequired marks a pending refund that waits for the customer.
	ActionRequired bool
	// HadSucceeded means that an event shows that the refund once succeeded.
	HadSucceeded bool
}

// PollingPeriod is how long Chargeless asks about an open key, and sends one again
// that was answered unknown, before it gives the case to the merchant's team.
const PollingPeriod = 24 * time.Hour
