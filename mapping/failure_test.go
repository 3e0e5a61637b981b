package mapping

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/conformance"
)

// Stripe's messages and net/http's can quote any of these.
const privateText = "ann@example.com rk_test_51x9Wv acct_1Merchant"

func stripeError(status int, code string, changes ...func(*stripe.Error)) error {
	e := &stripe.Error{HTTPStatusCode: status, Code: stripe.ErrorCode(code), Type: stripe.ErrorTypeInvalidRequest, Msg: privateText, RequestID: "req_1"}
	for _, change := range changes {
		change(e)
	}
	return e
}

func withHeader(name, value string) func(*stripe.Error) {
	return func(e *stripe.Error) { e.LastResponse = &stripe.APIResponse{Header: http.Header{name: {value}}} }
}

func TestClassify(t *testing.T) {
	t.Parallel()
	ofType := func(kind stripe.ErrorType) func(*stripe.Error) { return func(e *stripe.Error) { e.Type = kind } }
	aboutAmount := func(e *stripe.Error) { e.Param = "amount" }
	inTransit := func(err error) error { return &url.Error{Op: "Get", URL: privateText, Err: err} }
	longest := strings.Repeat("a", 55)

	for name, tc := range map[string]struct {
		err     error
		verdict Verdict
		refusal contract.Code
	}{
		"a lost connection":             {inTransit(errors.New("EOF")), Indeterminate, ""},
		"a timeout":                     {inTransit(context.DeadlineExceeded), Indeterminate, ""},
		"a body that is not Stripe's":   {errors.New(privateText), Indeterminate, ""},
		"our own verdict, wrapped":      {inTransit(&Failure{Verdict: NotSent, Cause: "no connection"}), NotSent, ""},
		"500":                           {stripeError(500, ""), Indeterminate, ""},
		"503 with a code that refuses":  {stripeError(503, "charge_already_refunded"), Indeterminate, ""},
		"500 with a code that delays":   {stripeError(500, "lock_timeout"), Indeterminate, ""},
		"424":                           {stripeError(424, ""), Indeterminate, ""},
		"409":                           {stripeError(409, ""), Indeterminate, ""},
		"a key in use":                  {stripeError(409, "idempotency_key_in_use", ofType(stripe.ErrorTypeIdempotency)), Indeterminate, ""},
		"a key in use, as a 400":        {stripeError(400, "idempotency_key_in_use", ofType(stripe.ErrorTypeIdempotency)), Indeterminate, ""},
		"an api_error under 400":        {stripeError(400, "", ofType(stripe.ErrorTypeAPI)), Indeterminate, ""},
		"a 400 that asks for a retry":   {stripeError(400, "", withHeader("Stripe-Should-Retry", "true")), Indeterminate, ""},
		"a 404 that names no object":    {stripeError(404, ""), Indeterminate, ""},
		"429":                           {stripeError(429, ""), Throttled, ""},
		"a lock timeout":                {stripeError(429, "lock_timeout"), Throttled, ""},
		"a rate limit as a 400":         {stripeError(400, "rate_limit"), Throttled, ""},
		"an expired API key":            {stripeError(401, "api_key_expired"), Denied, ""},
		"a wrong connected account":     {stripeError(403, "account_invalid"), Denied, ""},
		"a key with other parameters":   {stripeError(400, "", ofType(stripe.ErrorTypeIdempotency)), KeyMismatch, ""},
		"no such object":                {stripeError(404, "resource_missing"), Missing, "x_stripe_resource_missing"},
		"no such object in a parameter": {stripeError(400, "resource_missing"), Missing, "x_stripe_resource_missing"},
		"an over-refund":                {stripeError(400, "", aboutAmount), Rejected, "x_stripe_error"},
		"too large":                     {stripeError(400, "amount_too_large"), Rejected, "x_stripe_amount_too_large"},
		"another fault of the amount":   {stripeError(400, "amount_too_small", aboutAmount), Rejected, "x_stripe_amount_too_small"},
		"nothing left":                  {stripeError(400, "charge_already_refunded"), Rejected, "x_stripe_charge_already_refunded"},
		"charged back":                  {stripeError(400, "charge_disputed"), Rejected, "x_stripe_charge_disputed"},
		"a disputed payment":            {stripeError(400, "refund_disputed_payment"), Rejected, "x_stripe_refund_disputed_payment"},
		"past its refund window":        {stripeError(400, "charge_not_refundable"), Rejected, "x_stripe_charge_not_refundable"},
		"an expired hold":               {stripeError(400, "charge_expired_for_capture"), Rejected, "x_stripe_charge_expired_for_capture"},
		"an ended subscription":         {stripeError(400, "invalid_canceled_subscription_fields"), Rejected, "x_stripe_invalid_canceled_subscription_fields"},
		"a low balance":                 {stripeError(400, "balance_insufficient"), Rejected, "x_stripe_balance_insufficient"},
		"402":                           {stripeError(402, "card_declined", ofType(stripe.ErrorTypeCard)), Rejected, "x_stripe_card_declined"},
		"an approval rule":              {stripeError(403, "approval_required"), ApprovalRequired, ""},
		"an approval rule, as a 400":    {stripeError(400, "approval_required"), ApprovalRequired, ""},
		"no code":                       {stripeError(400, ""), Rejected, "x_stripe_error"},
		"a code that is prose":          {stripeError(400, privateText), Rejected, "x_stripe_error"},
		"the longest code that fits":    {stripeError(400, longest), Rejected, contract.Code("x_stripe_" + longest)},
		"a longer one":                  {stripeError(400, longest+"a"), Rejected, "x_stripe_error"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := Classify(tc.err)
			wantEqual(t, "verdict", f.Verdict, tc.verdict)
			wantEqual(t, "refusal", f.Refusal.Code, tc.refusal)
			answer, wait := contract.Unavailable, time.Duration(0)
			if tc.verdict == Throttled {
				answer, wait = contract.RateLimited, time.Second
			}
			wantEqual(t, "answer", f.Answer().Code, answer)
			wantEqual(t, "wait", f.RetryAfter, wait)

			told := fmt.Sprint(*f, f.Answer())
			for private := range strings.FieldsSeq(privateText) {
				if strings.Contains(told, private) {
					t.Errorf("%s holds %s", told, private)
				}
			}
			if tc.refusal != "" {
				if err := conformance.Validate("error", encode(t, (*contract.Error)(&f.Refusal))); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestClassifyKeepsWhatAnOperatorNeeds(t *testing.T) {
	t.Parallel()
	denied := stripeError(403, "", func(e *stripe.Error) { e.Msg += " needs 'rak_dispute_read'." })
	wantEqual(t, "a missing permission", *Classify(denied), Failure{
		Verdict: Denied, Cause: "Stripe answered 403: the API key lacks rak_dispute_read", Right: "dispute_read", RequestID: "req_1",
	})
	denied = stripeError(403, "more_permissions_required", func(e *stripe.Error) { e.Msg += " Enabling Charges and Refunds Read ('charge_read') would do." })
	wantEqual(t, "in the present wording", Classify(denied).Right, "charge_read")
	wantEqual(t, "a stored 500", *Classify(stripeError(500, "", withHeader("Idempotent-Replayed", "true"))), Failure{
		Cause: "Stripe answered 500", Replayed: true, RequestID: "req_1",
	})
}
