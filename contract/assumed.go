package contract

// Chargeless's schema files are not public. Every value and bound that the
// contract page does not show is declared here, and listed in docs/mapping.md.

// Assumed states of a transaction.
const (
	StatePending State = "pending"
	StateFailed  State = "failed"
)

// Assumed statuses of a chargeback.
const (
	ChargebackOpen ChargebackStatus = "open"
	ChargebackLost ChargebackStatus = "lost"
)

// AccountActive is the only account status that the page shows, so it is the
// only one reported.
const AccountActive = "active"

const (
	// MaxTextLength bounds a description, a plan name or an attribute, in
	// characters. The page gives no bound, so it errs on the short side.
	MaxTextLength = 200

	// maxReasonLength keeps a reason well inside one metadata value.
	maxReasonLength = 255
)

// PaymentAttempt is one attempt in list_payment_attempts. Only AttemptRef and
// UpdatedAt are on the contract page; the other fields are provisional.
type PaymentAttempt struct {
	AttemptRef    string  `json:"attempt_ref"`
	UpdatedAt     Time    `json:"updated_at"`
	CreatedAt     Time    `json:"created_at"`
	State         State   `json:"state"`
	Amount        *Money  `json:"amount"`
	CustomerRef   *string `json:"customer_ref"`
	PaymentMethod *string `json:"payment_method"`
	CardBrand     *string `json:"card_brand"`
	CardCountry   *string `json:"card_country"`
	FailureCode   *string `json:"failure_code"`
	DeclineCode   *string `json:"decline_code"`
}
