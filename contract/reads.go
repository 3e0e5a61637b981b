package contract

// Description answers describe.
type Description struct {
	ContractVersion                string       `json:"contract_version"`
	Capabilities                   Capabilities `json:"capabilities"`
	Currencies                     []string     `json:"currencies"`
	RefundsToOriginalPaymentMethod bool         `json:"refunds_to_original_payment_method"`
}

// Capabilities are the optional parts of the contract that a provider serves.
type Capabilities struct {
	PartialRefunds     bool `json:"partial_refunds"`
	CancelSubscription bool `json:"cancel_subscription"`
	CancelAtPeriodEnd  bool `json:"cancel_at_period_end"`
	OutcomeCallbacks   bool `json:"outcome_callbacks"`
	PaymentAttempts    bool `json:"payment_attempts"`
}

// Candidates answers find_customers.
type Candidates struct {
	Candidates []Candidate `json:"candidates"`
}

// Candidate is a customer who fits every identifier of a query.
type Candidate struct {
	CustomerRef string `json:"customer_ref"`
}

// Customer answers get_customer.
type Customer struct {
	CustomerRef      string       `json:"customer_ref"`
	Emails           []string     `json:"emails"`
	Phones           []string     `json:"phones"`
	AccountStatus    string       `json:"account_status"`
	AccountCreatedAt Time         `json:"account_created_at"`
	PriorRefunds     []Refund     `json:"prior_refunds"`
	PriorChargebacks []Chargeback `json:"prior_chargebacks"`
	Attributes       Attributes   `json:"attributes,omitempty"`
}

// Refund is a refund that took effect. IdempotencyKey is null unless
// Chargeless asked for it.
type Refund struct {
	At             Time    `json:"at"`
	Amount         Money   `json:"amount"`
	IdempotencyKey *string `json:"idempotency_key"`
	ReversedAt     Time    `json:"reversed_at"`
}

// ChargebackStatus is where a chargeback stands, from the merchant's side.
type ChargebackStatus string

// ChargebackWon means that the merchant kept the money.
const ChargebackWon ChargebackStatus = "won"

// Chargeback is a dispute that withdrew funds.
type Chargeback struct {
	At     Time             `json:"at"`
	Amount Money            `json:"amount"`
	Status ChargebackStatus `json:"status"`
}

// Transactions answers list_transactions.
type Transactions struct {
	Transactions  []Transaction  `json:"transactions"`
	Subscriptions []Subscription `json:"subscriptions"`
}

// State is whether a transaction took the customer's money.
type State string

// StateSucceeded means that it did, whether or not it was refunded since.
const StateSucceeded State = "succeeded"

// RefundRoute is how a transaction can be refunded.
type RefundRoute string

// The refund routes.
const (
	RouteProvider    RefundRoute = "provider"
	RouteUnsupported RefundRoute = "unsupported"
)

// Transaction answers get_transaction.
type Transaction struct {
	TransactionRef  string      `json:"transaction_ref"`
	CustomerRef     string      `json:"customer_ref"`
	OrderRef        *string     `json:"order_ref"`
	SubscriptionRef *string     `json:"subscription_ref"`
	State           State       `json:"state"`
	Amount          Money       `json:"amount"`
	CreatedAt       Time        `json:"created_at"`
	Description     *string     `json:"description"`
	ProductType     *string     `json:"product_type"`
	ChargeType      *string     `json:"charge_type"`
	Processor       string      `json:"processor"`
	RefundRoute     RefundRoute `json:"refund_route"`
	CardLast4       *string     `json:"card_last4"`
	CardBrand       *string     `json:"card_brand"`
	Disputed        bool        `json:"disputed"`
	Refunds         []Refund    `json:"refunds"`
	Settlement      *Settlement `json:"settlement"`
	Attributes      Attributes  `json:"attributes,omitempty"`
}

// Settlement is what the merchant received, when that is in another currency.
type Settlement struct {
	Amount Money `json:"amount"`
}

// Phase is where a subscription stands. Canceled and expired are final.
type Phase string

// The phases that this provider reports. The contract also has "grace".
const (
	PhaseTrial    Phase = "trial"
	PhaseActive   Phase = "active"
	PhasePastDue  Phase = "past_due"
	PhasePaused   Phase = "paused"
	PhaseCanceled Phase = "canceled"
	PhaseExpired  Phase = "expired"
)

// Subscription answers get_subscription. The optional fields of revision 1.2
// are left out when unknown, since the page never shows one as null.
type Subscription struct {
	SubscriptionRef   string      `json:"subscription_ref"`
	CustomerRef       string      `json:"customer_ref"`
	Phase             Phase       `json:"phase"`
	CancelAtPeriodEnd bool        `json:"cancel_at_period_end"`
	CurrentPeriodEnd  Time        `json:"current_period_end"`
	TrialEnd          Time        `json:"trial_end"`
	BillingInterval   *Interval   `json:"billing_interval"`
	PlanRef           *string     `json:"plan_ref"`
	RenewalCount      int         `json:"renewal_count"`
	CreatedAt         Time        `json:"created_at"`
	LastCharge        *LastCharge `json:"last_charge"`
	CanceledAt        Time        `json:"canceled_at,omitempty"`
	EndedAt           Time        `json:"ended_at,omitempty"`
	Price             *Money      `json:"price,omitempty"`
	PlanName          *string     `json:"plan_name,omitempty"`
	Attributes        Attributes  `json:"attributes,omitempty"`
}

// Interval is the length of a billing period.
type Interval struct {
	Unit  string `json:"unit"`
	Count int64  `json:"count"`
}

// LastCharge is a subscription's latest payment.
type LastCharge struct {
	TransactionRef string `json:"transaction_ref"`
	At             Time   `json:"at"`
	Amount         Money  `json:"amount"`
}

// PaymentAttempts answers list_payment_attempts.
type PaymentAttempts struct {
	Attempts   []PaymentAttempt `json:"attempts"`
	NextCursor *string          `json:"next_cursor"`
	HasMore    bool             `json:"has_more"`
}
