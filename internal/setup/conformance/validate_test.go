package conformance_test

import (
	"fmt"
	"strings"
	"testing"

	"stripe-provider/internal/setup/conformance"
)

const (
	at     = `"2026-10-15T09:12:44.5+03:00"`
	amount = `{"amount_minor":100,"currency":"USD"}`

	aDescription = `{"contract_version":"1.0","currencies":["USD"],"refunds_to_original_payment_method":true,"capabilities":
		{"partial_refunds":true,"cancel_subscription":true,"cancel_at_period_end":true,"outcome_callbacks":false}}`
	aCustomer = `{"customer_ref":"cus_1","emails":[],"phones":["+14155550123"],"account_status":"active","account_created_at":` + at +
		`,"prior_refunds":[{"at":` + at + `,"amount":` + amount + `,"idempotency_key":null,"reversed_at":null}],"prior_chargebacks":[]}`
	aCharge = `{"transaction_ref":"ch_1","customer_ref":"cus_1","order_ref":null,"subscription_ref":null,"state":"succeeded",
		"amount":` + amount + `,"created_at":` + at + `,"description":null,"product_type":null,"charge_type":null,"processor":"test",
		"refund_route":"provider","card_last4":"4242","card_brand":null,"disputed":false,"refunds":[],"settlement":null}`
	aSubscription = `{"subscription_ref":"sub_1","customer_ref":"cus_1","phase":"grace","cancel_at_period_end":false,"plan_ref":null,
		"current_period_end":null,"trial_end":null,"billing_interval":null,"renewal_count":0,"created_at":` + at + `,"last_charge":null}`
	aListing = `{"transactions":[` + aCharge + `],"subscriptions":[` + aSubscription + `]}`
	aRefund  = `{"idempotency_key":"k","status":"succeeded","transaction_ref":"ch_1","amount":` + amount + `,"refund_ref":"re_1"}`
	aDryRun  = `{"idempotency_key":null,"status":"would_succeed","subscription_ref":"sub_1","at_period_end":true,"effective_at":null}`

	aKey       = `{"idempotency_key":"k","operation":"refund","target_ref":"ch_1","updated_at":` + at
	aSuccess   = aKey + `,"status":"succeeded","result":` + aRefund + `}`
	aRefusal   = aKey + `,"status":"failed","refusal":{"code":"x_no","message":""}}`
	aReversal  = aKey + `,"status":"failed","reversed_at":` + at + `,"result":` + aRefund + `}`
	anError    = `{"error":{"code":"in_progress","message":"Wait.","retryable":true}}`
	anAttempts = `{"attempts":[{"attempt_ref":"a","updated_at":` + at + `},{"attempt_ref":"b","updated_at":` + at + `}],"next_cursor":"b","has_more":true}`
)

func attributes(n int) string {
	members := make([]string, n)
	for i := range members {
		members[i] = fmt.Sprintf(`"a%d":%d`, i, i)
	}
	return `{"attributes":{` + strings.Join(members, ",") + `},`
}

// Each body is valid, and with old replaced once has the fault wanted, if any.
func TestValidate(t *testing.T) {
	t.Parallel()
	const candidate = `{"customer_ref":"c"}`
	for _, tt := range []struct{ operation, body, old, replacement, want string }{
		{"describe", aDescription, `"1.0"`, `"2.0"`, `contract_version is "2.0"`},
		{"describe", aDescription, `false`, `false,"payment_attempts":true`, "expected 1.1 or later"},
		{"describe", aDescription, `USD`, `usd`, "currencies[0]"},
		{"describe", aDescription, `}}`, `}}{}`, "not one JSON value"},
		{"describe", aDescription, aDescription, ` null `, "the body is null, expected an object"},
		{"find_customers", `{"candidates":[]}`, `[]`, `null`, "candidates is null, expected an array"},
		{"find_customers", `{"candidates":[` + strings.Repeat(candidate+",", 9) + candidate + `]}`, `[`, `[` + candidate + `,`, "at most 10"},
		{"get_customer", aCustomer, `+1`, `1`, "phones[0]"},
		{"get_customer", aCustomer, `,"reversed_at":null`, ``, "prior_refunds[0].reversed_at is missing"},
		{"get_customer", aCustomer, `{`, attributes(20), ""},
		{"get_customer", aCustomer, `{`, attributes(21), "at most 20"},
		{"get_transaction", aCharge, `100`, `100.0`, "amount.amount_minor is 100.0"},
		{"get_transaction", aCharge, `100`, `1e2`, "amount.amount_minor is 1e2"},
		{"get_transaction", aCharge, `100`, `"100"`, `amount.amount_minor is "100"`},
		{"get_transaction", aCharge, `100`, `-1`, "amount.amount_minor is -1"},
		{"get_transaction", aCharge, `ch_1`, `ch_1234567890123`, "no run of 13 digits"},
		{"get_transaction", aCharge, `ch_1`, "ch_\u202e", `"ch_\u202e"`},
		{"get_transaction", aCharge, `"order_ref"`, `"Order_Ref"`, "order_ref is missing"},
		{"get_transaction", aCharge, `+03:00`, ``, "expected an RFC 3339 time"},
		{"get_transaction", aCharge, `4242`, `424`, "card_last4"},
		{"get_transaction", aCharge, `false`, `null`, "disputed is null"},
		{"get_transaction", aCharge, `"succeeded"`, `"authorized","added_later":1`, ""},
		{"get_subscription", aSubscription, `{`, `{"price":` + amount + `,"plan_name":"Pro",`, ""},
		{"get_subscription", aSubscription, `{`, `{"price":100,`, "price is 100, expected an object"},
		{"list_transactions", aListing, `cus_1`, `cus_2`, "subscriptions[0].customer_ref"},
		{"list_transactions", aListing, `[`, `[` + strings.Repeat(aCharge+",", 50), "51 items"},
		{"refund", aRefund, `"k"`, `null`, "idempotency_key is expected to be null exactly when"},
		{"refund", aRefund, `"k","status":"succeeded"`, `null,"status":"would_succeed"`, "refund_ref is re_1"},
		{"refund", aRefund, `succeeded`, `failed`, `status is "failed"`},
		{"cancel_subscription", aDryRun, `null`, `"k"`, "idempotency_key"},
		{"get_operation", aSuccess, `"k"`, `"other"`, "result.idempotency_key is k"},
		{"get_operation", aSuccess, `ch_1`, `ch_2`, "target is ch_1"},
		{"get_operation", aSuccess, `succeeded`, `pending`, "result.status is succeeded"},
		{"get_operation", aSuccess, `succeeded`, `unknown`, "expected no result"},
		{"get_operation", aSuccess, aRefund, `null`, "result is missing"},
		{"get_operation", aSuccess, `"refund"`, `"cancel_subscription"`, "result.subscription_ref is missing"},
		{"get_operation", aRefusal, `updated_at`, `other`, "updated_at is missing"},
		{"get_operation", aRefusal, `failed`, `pending`, "expected failed"},
		{"get_operation", aReversal, `reversed_at`, `other`, "refusal is missing"},
		{"get_operation", `{"idempotency_key":"k","status":"unknown"}`, `unknown`, `pending`, "operation is missing"},
		{"list_payment_attempts", anAttempts, `"a"`, `"c"`, "attempts[1] is out of place"},
		{"list_payment_attempts", anAttempts, `"next_cursor":"b"`, `"next_cursor":null`, "expected a cursor"},
		{"error", anError, `true`, `false`, "error.retryable is false"},
		{"error", anError, `in_progress`, `x_Busy`, "error.code"},
		{"error", anError, `Wait.`, strings.Repeat("é", 500), ""},
		{"error", anError, `Wait.`, strings.Repeat("é", 501), "at most 500 characters"},
	} {
		if err := conformance.Validate(tt.operation, []byte(tt.body)); err != nil {
			t.Errorf("%s: the valid body got %v", tt.operation, err)
		}
		err := conformance.Validate(tt.operation, []byte(strings.Replace(tt.body, tt.old, tt.replacement, 1)))
		if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s with %.40s: got %v, want %q", tt.operation, tt.replacement, err, tt.want)
		}
	}
	if conformance.Validate("refunds", []byte(aRefund)) == nil {
		t.Error("an unknown operation was accepted")
	}
}
