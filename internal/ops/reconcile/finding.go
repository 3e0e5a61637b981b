package reconcile

import (
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/explain"
)

// Severity is whether a finding is a disagreement.
type Severity string

// Only Drift fails a run.
const (
	Drift    Severity = "drift"
	Repaired Severity = "repaired" // drift that this run has fixed
	Notice   Severity = "notice"
)

// kind is one sort of finding. docs/events.md lists them. One with no next step
// of its own is about the operation itself, and takes explain's.
type kind struct {
	severity Severity
	name     string
	nextStep string
}

var (
	notAtStripe = kind{Drift, "not_at_stripe",
		"The customer was told that this was done. Check the account and mode of the API key. Then check in the Dashboard what is still owed."}
	amountDiffers = kind{Drift, "amount_differs",
		"Compare the refund in the Dashboard with the case in Chargeless, and settle the difference by hand."}
	missingRecord = kind{Drift, "missing_record",
		"Run reconcile --repair, and run doctor to see why Redis lost it."}
	staleRecord = kind{Drift, "stale_record",
		"Run reconcile --repair. If the refund failed, the customer does not have the money."}
	contradictedRecord = kind{Drift, "contradicted_record", explain.CheckForRepeat}
	openTooLong        = kind{Drift, "open_too_long", ""}
	lateSuccess        = kind{Drift, "late_success",
		"Chargeless gave the case to your team as unconfirmed. Close it, check that nobody repeated it by hand, and acknowledge this with operations note KEY TEXT."}
	otherConnection = kind{Drift, "other_connection",
		"This refund is ours, so CHARGELESS_CONNECTION_ID is wrong. Fix it, and run this again."}

	refundFailed      = kind{Notice, "refund_failed", ""}
	returned          = kind{Notice, "returned", ""}
	bankPending       = kind{Notice, "bank_pending", ""}
	justSettled       = kind{Notice, "just_settled", "None: the watcher will follow within 20 minutes, or --repair now."}
	reversal          = kind{Notice, "reversal", ""}
	revisedFromFailed = kind{Notice, "revised_from_failed", "Check that nobody repeated it by hand while it showed as failed."}
	noEvent           = kind{Notice, "no_event", "None, unless it is common: then check the webhook endpoint in Chargeless's panel."}
)

// Finding is one thing that finance should know, with the ids that there are.
type Finding struct {
	Severity   Severity        `json:"severity"`
	Kind       string          `json:"kind"`
	Detail     string          `json:"detail"`
	Key        string          `json:"idempotency_key,omitempty"`
	TargetRef  string          `json:"target_ref,omitempty"`
	RefundRef  string          `json:"refund_ref,omitempty"`
	ActionID   string          `json:"action_id,omitempty"`
	CaseNumber int64           `json:"case_number,omitempty"`
	Amount     *contract.Money `json:"amount,omitempty"`
	NextStep   string          `json:"next_step"`
}

// Total is what each party counts as refunded in one currency, in minor units.
// None includes a refund that it knows was reversed.
type Total struct {
	Currency   string `json:"currency"`
	Chargeless int64  `json:"chargeless_minor"`
	Ledger     int64  `json:"ledger_minor"`
	Stripe     int64  `json:"stripe_minor"`
	Pending    int64  `json:"pending_minor"` // at Stripe, and in none of the three
}

// Report is the result of a run.
type Report struct {
	Since    time.Time `json:"since"`
	At       time.Time `json:"at"`
	Actions  int       `json:"actions"` // Chargeless's that were compared
	Skipped  int       `json:"skipped_actions"`
	Records  int       `json:"records"`
	Stamps   int       `json:"stamps"`
	Drift    int       `json:"drift"`
	Findings []Finding `json:"findings"`
	Totals   []Total   `json:"totals"`
}
