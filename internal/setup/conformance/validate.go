package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"unicode/utf8"

	"stripe-provider/contract"
)

// operation names an answer: the 200 of one of the contract's operations, or
// the error envelope.
type operation string

const (
	opDescribe         operation = "describe"
	opFindCustomers    operation = "find_customers"
	opGetCustomer      operation = "get_customer"
	opListTransactions operation = "list_transactions"
	opGetTransaction   operation = "get_transaction"
	opGetSubscription  operation = "get_subscription"
	opRefund           operation = "refund"
	opCancel           operation = "cancel_subscription"
	opGetOperation     operation = "get_operation"
	opListAttempts     operation = "list_payment_attempts"
	opError            operation = "error"
)

// Validate returns the first way in which body breaks the contract as the 200
// answer of the named operation or, for the name "error", as the error
// envelope. It allows members that the contract page does not show, and any
// value of a field whose values the page does not list.
func Validate(name string, body []byte) error {
	s, known := shapes[operation(name)]
	switch {
	case !known:
		return fmt.Errorf("%q is not an operation of merchant-provider/v1", name)
	case !utf8.Valid(body) || !json.Valid(body):
		return errors.New("the body is not one JSON value in UTF-8")
	}
	if err := s("", bytes.TrimSpace(body)); err != nil {
		return errors.New(printable(err.Error()))
	}
	return nil
}

var shapes = map[operation]shape{
	opDescribe:         descriptionShape,
	opFindCustomers:    object(must("candidates", list(contract.MaxCandidates, object(must("customer_ref", reference))))),
	opGetCustomer:      customerShape,
	opListTransactions: listingShape,
	opGetTransaction:   transactionShape,
	opGetSubscription:  subscriptionShape,
	opRefund:           refundResultShape,
	opCancel:           cancelResultShape,
	opGetOperation:     operationShape,
	opListAttempts:     attemptsShape,
	opError:            envelopeShape,
}

var (
	currency = matching("an upper-case ISO 4217 code", `^[A-Z]{3}$`)
	money    = object(must("amount_minor", integerFrom(0)), must("currency", currency))
)

func attributes(at string, raw json.RawMessage) error {
	members, err := membersOf(at, raw)
	if len(members) > contract.MaxAttributes {
		return fmt.Errorf("%s has %d members, expected at most %d", at, len(members), contract.MaxAttributes)
	}
	return err
}

var descriptionShape = where(object(
	must("contract_version", oneOf("1.0", "1.1", "1.2")),
	must("capabilities", object(
		must("partial_refunds", boolean),
		must("cancel_subscription", boolean),
		must("cancel_at_period_end", boolean),
		must("outcome_callbacks", boolean),
		may("payment_attempts", boolean),
	)),
	must("currencies", list(unbounded, currency)),
	must("refunds_to_original_payment_method", boolean),
), func(_ string, d contract.Description) error {
	if d.Capabilities.PaymentAttempts && d.ContractVersion == "1.0" {
		return errors.New("contract_version is 1.0, expected 1.1 or later with payment_attempts")
	}
	return nil
})

var listedRefundShape = object(
	must("at", instant),
	must("amount", money),
	must("idempotency_key", nullable(word)),
	must("reversed_at", nullable(instant)),
)

var customerShape = object(
	must("customer_ref", reference),
	must("emails", list(unbounded, word)),
	must("phones", list(unbounded, matching("an E.164 number", `^\+[1-9][0-9]{1,14}$`))),
	must("account_status", word),
	must("account_created_at", instant),
	must("prior_refunds", list(contract.MaxListed, listedRefundShape)),
	must("prior_chargebacks", list(contract.MaxListed, object(
		must("at", instant), must("amount", money), must("status", word),
	))),
	may("attributes", attributes),
)

var transactionShape = object(
	must("transaction_ref", reference),
	must("customer_ref", reference),
	must("order_ref", nullable(reference)),
	must("subscription_ref", nullable(reference)),
	must("state", word),
	must("amount", money),
	must("created_at", instant),
	must("description", nullable(text)),
	must("product_type", nullable(text)),
	must("charge_type", nullable(word)),
	must("processor", nullable(word)),
	must("refund_route", word),
	must("card_last4", nullable(matching("four digits", `^[0-9]{4}$`))),
	must("card_brand", nullable(text)),
	must("disputed", boolean),
	must("refunds", list(unbounded, listedRefundShape)),
	must("settlement", nullable(object(must("amount", money)))),
	may("attributes", attributes),
)

var subscriptionShape = object(
	must("subscription_ref", reference),
	must("customer_ref", reference),
	must("phase", oneOf("trial", "active", "grace", "past_due", "paused", "canceled", "expired")),
	must("cancel_at_period_end", boolean),
	must("current_period_end", nullable(instant)),
	must("trial_end", nullable(instant)),
	must("billing_interval", nullable(object(must("unit", word), must("count", integerFrom(1))))),
	must("plan_ref", nullable(reference)),
	must("renewal_count", nullable(integerFrom(0))),
	must("created_at", instant),
	must("last_charge", nullable(object(
		must("transaction_ref", reference), must("at", instant), must("amount", money),
	))),
	may("canceled_at", nullable(instant)),
	may("ended_at", nullable(instant)),
	may("price", nullable(money)),
	may("plan_name", nullable(text)),
	may("attributes", attributes),
)

var listingShape = where(object(
	must("transactions", list(contract.MaxListed, transactionShape)),
	must("subscriptions", list(contract.MaxListed, subscriptionShape)),
), func(_ string, l listing) error {
	switch {
	case len(l.Transactions) > 0:
		return l.belongsTo(l.Transactions[0].CustomerRef)
	case len(l.Subscriptions) > 0:
		return l.belongsTo(l.Subscriptions[0].CustomerRef)
	}
	return nil
})

func (l listing) belongsTo(customerRef string) error {
	for i, t := range l.Transactions {
		if err := same(fmt.Sprintf("transactions[%d].customer_ref", i), t.CustomerRef, customerRef); err != nil {
			return err
		}
	}
	for i, s := range l.Subscriptions {
		if err := same(fmt.Sprintf("subscriptions[%d].customer_ref", i), s.CustomerRef, customerRef); err != nil {
			return err
		}
	}
	return nil
}

var resultStatus = oneOf(contract.StatusSucceeded, contract.StatusPending, contract.StatusWouldSucceed)

var refundResultShape = where(object(
	must("idempotency_key", nullable(word)),
	must("status", resultStatus),
	must("transaction_ref", reference),
	must("amount", object(must("amount_minor", integerFrom(1)), must("currency", currency))),
	must("refund_ref", nullable(reference)),
	may("processed_at", nullable(instant)),
), resultAgrees)

var cancelResultShape = where(object(
	must("idempotency_key", nullable(word)),
	must("status", resultStatus),
	must("subscription_ref", reference),
	must("at_period_end", boolean),
	must("effective_at", nullable(instant)),
), resultAgrees)

func resultAgrees(at string, r result) error {
	dry := r.Status == contract.StatusWouldSucceed
	switch {
	case dry != (r.IdempotencyKey == ""):
		return fmt.Errorf("%s is expected to be null exactly when status is would_succeed", join(at, "idempotency_key"))
	case dry && r.RefundRef != "":
		return fmt.Errorf("%s is %s, expected null from a dry run", join(at, "refund_ref"), r.RefundRef)
	}
	return nil
}

func operationShape(at string, raw json.RawMessage) error {
	return where(object(
		must("idempotency_key", word),
		must("status", oneOf(contract.StatusSucceeded, contract.StatusPending, contract.StatusFailed, contract.StatusUnknown)),
		may("refusal", nullable(object(must("code", code), must("message", message)))),
		may("reversed_at", nullable(instant)),
	), func(_ string, o operationState) error {
		if o.Status == contract.StatusUnknown {
			if o.Result != nil || o.Refusal != nil {
				return errors.New("status is unknown, expected no result and no refusal")
			}
			return nil
		}
		if err := receivedKeyShape(at, raw); err != nil {
			return err
		}
		return outcomeAgrees(o)
	})(at, raw)
}

var receivedKeyShape = object(
	must("operation", oneOf(contract.KindRefund, contract.KindCancel)),
	must("target_ref", reference),
	must("updated_at", instant),
)

func outcomeAgrees(o operationState) error {
	failed, reversed := o.Status == contract.StatusFailed, o.ReversedAt != 0
	switch {
	case !failed && (o.Refusal != nil || reversed):
		return fmt.Errorf("status is %s, expected failed beside a refusal or reversed_at", o.Status)
	case failed && !reversed && o.Refusal == nil:
		return errors.New("refusal is missing, expected it or reversed_at when status is failed")
	case o.Result == nil && (reversed || o.Status == contract.StatusSucceeded):
		return errors.New("result is missing, expected it for a key that took effect")
	case o.Result == nil:
		return nil
	}
	want, resultShape := o.Status, refundResultShape
	switch {
	case reversed:
		want = contract.StatusSucceeded
	case failed:
		want = contract.StatusPending // a refused key never took effect
	}
	if o.Operation == contract.KindCancel {
		resultShape = cancelResultShape
	}
	return where(resultShape, func(_ string, r result) error {
		return first(
			same("result.idempotency_key", r.IdempotencyKey, o.IdempotencyKey),
			same("result.status", r.Status, want),
			same("the result's target", r.target(o.Operation), o.TargetRef),
		)
	})("result", *o.Result)
}

var attemptsShape = where(object(
	must("attempts", list(unbounded, object(must("attempt_ref", reference), must("updated_at", instant)))),
	may("next_cursor", nullable(word)),
	must("has_more", boolean),
), func(_ string, p attemptsPage) error {
	if p.HasMore && p.NextCursor == "" {
		return errors.New("next_cursor is null or missing, expected a cursor when has_more is true")
	}
	for i := 1; i < len(p.Attempts); i++ {
		if !p.Attempts[i].follows(p.Attempts[i-1]) {
			return fmt.Errorf("attempts[%d] is out of place, expected (updated_at, attempt_ref) order", i)
		}
	}
	return nil
})

var (
	stateRefusals = []contract.Code{
		contract.AlreadyRefunded, contract.AmountExceedsRefundable, contract.NotRefundable,
		contract.SubscriptionNotActive, contract.AlreadyCanceled, contract.CurrencyMismatch,
	}
	retryableCodes = []contract.Code{contract.InProgress, contract.RateLimited, contract.InternalError, contract.Unavailable}
	customCode     = regexp.MustCompile(`^x_[a-z0-9_]{1,62}$`)

	code = textThat("one of the contract's codes, or x_ and 1 to 62 of a-z 0-9 _", func(s string) bool {
		c := contract.Code(s)
		return c.Status() != http.StatusUnprocessableEntity || slices.Contains(stateRefusals, c) || isGuard(c)
	})
	message = textThat("a string of at most 500 characters", func(s string) bool { return utf8.RuneCountInString(s) <= 500 })
)

func isGuard(c contract.Code) bool {
	return c == contract.AccountRestricted || c == contract.MerchantHold || customCode.MatchString(string(c))
}

var envelopeShape = where(object(must("error", object(
	must("code", code),
	must("message", message),
	must("retryable", boolean),
))), func(_ string, e envelope) error {
	if want := slices.Contains(retryableCodes, e.Error.Code); e.Error.Retryable != want {
		return fmt.Errorf("error.retryable is %t, expected %t with %s", e.Error.Retryable, want, e.Error.Code)
	}
	return nil
})
