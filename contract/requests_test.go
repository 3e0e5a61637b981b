package contract

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const goodRefund = `{"transaction_ref":"ch_1","amount":{"amount_minor":4999,"currency":"USD"},"reason":"duplicate","dry_run":false}`

func edited(old, replacement string) string { return strings.Replace(goodRefund, old, replacement, 1) }

// unreadableRefunds gives the start of the message for each body.
var unreadableRefunds = map[string]string{
	edited("4999", "49.99"):                                  "amount.amount_minor must be a 64-bit integer",
	edited("4999", "4999.0"):                                 "amount.amount_minor must be a 64-bit integer",
	edited("4999", `"4999"`):                                 "amount.amount_minor must be a 64-bit integer",
	edited("4999", "5e3"):                                    "amount.amount_minor must be a 64-bit integer",
	edited("4999", "null"):                                   "amount.amount_minor must be a 64-bit integer",
	edited("4999", "9223372036854775808"):                    "amount.amount_minor must be a 64-bit integer",
	edited("4999", "0"):                                      "amount.amount_minor must be at least 1",
	edited("4999", "-1"):                                     "amount.amount_minor must be at least 1",
	edited("4999", `1,"amount_minor":4999`):                  "amount.amount_minor is given twice",
	edited("amount_minor", "Amount_Minor"):                   "amount.amount_minor is missing",
	edited(`"USD"`, `"usd"`):                                 "amount.currency must be",
	edited(`"amount":`, `"amount":4999,"other":`):            "amount must be an object",
	edited(`"amount":`, `"other":`):                          "amount is missing",
	edited(`"ch_1"`, `"ch_4242424242424242"`):                "transaction_ref must be 1 to 128",
	edited(`"ch_1"`, `"ch_1/refunds"`):                       "transaction_ref must be 1 to 128",
	edited(`"ch_1"`, `null`):                                 "transaction_ref must be a string",
	edited(`"duplicate"`, `""`):                              "reason must be 1 to 255",
	edited(`"duplicate"`, `"a\nb"`):                          "reason must be 1 to 255",
	edited("duplicate", strings.Repeat("é", 256)):            "reason must be 1 to 255",
	edited(`,"dry_run":false`, ``):                           "dry_run is missing",
	edited(`false`, `"false"`):                               "dry_run must be true or false",
	edited(`false`, `false,"dry_run":true`):                  "dry_run is given twice",
	edited(`false`, `false,"a@b.example":1,"a@b.example":2`): "A field is given twice",
	edited("duplicate", "\xff"):                              "The body is not UTF-8",
	goodRefund + " x":                                        "The body must be one JSON value",
	goodRefund + goodRefund:                                  "The body must be one JSON value",
	strings.Repeat("[", 60_000):                              "The body must be one JSON value",
	"":                                                       "The body must be one JSON value",
	"[]":                                                     "The body must be an object",
	"null":                                                   "The body must be an object",
}

func wantInvalid(t *testing.T, body string, err error, message string) {
	t.Helper()
	if e, ok := errors.AsType[*Error](err); !ok || e.Code != InvalidRequest || !strings.HasPrefix(e.Message, message) {
		t.Errorf("%.120s: got %v, want invalid_request: %s", body, err, message)
	}
}

func TestParseRefund_NamesTheFieldAtFault(t *testing.T) {
	t.Parallel()
	for body, message := range unreadableRefunds {
		got, err := ParseRefund([]byte(body))
		wantInvalid(t, body, err, message)
		if got.DryRun {
			t.Errorf("%.120s passes for a dry run", body)
		}
	}
}

func TestParseRefund_ReadsAnyLayoutOfTheSameRequest(t *testing.T) {
	t.Parallel()
	want := Mutation{Kind: KindRefund, TargetRef: "ch_1", Amount: Money{4999, "USD"}, Reason: "duplicate"}
	for _, body := range []string{
		goodRefund,
		"\r\n{ \"dry_run\" : false ,\n\t\"reason\":\"duplic\\u0061te\", \"amount\": {\"currency\":\"USD\", \"amount_minor\": 4999 }, \"transaction_ref\":\"ch_1\"}\n",
		edited(`"reason"`, `"added_later":{"a":[1]},"reason"`),
	} {
		if got, err := ParseRefund([]byte(body)); err != nil || got != (MutationRequest{Mutation: want}) {
			t.Errorf("%s: got %+v, %v", body, got, err)
		}
	}
}

func TestParseRefund_KeepsTheTargetOfABodyItRefuses(t *testing.T) {
	t.Parallel()
	if got, err := ParseRefund([]byte(edited("4999", "49.99"))); err == nil || got.TargetRef != "ch_1" || got.Kind != KindRefund {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestParseRefund_KeepsEveryAmountExactly(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		amount := rapid.Int64Range(1, math.MaxInt64).Draw(t, "amount")
		if got, err := ParseRefund([]byte(edited("4999", fmt.Sprint(amount)))); err != nil || got.Amount.AmountMinor != amount {
			t.Fatalf("got %+v, %v", got, err)
		}
		suffix := rapid.SampledFrom([]string{".0", ".5", "e0", "E2"}).Draw(t, "suffix")
		if _, err := ParseRefund([]byte(edited("4999", fmt.Sprint(amount, suffix)))); err == nil {
			t.Fatalf("%d%s was read as an integer", amount, suffix)
		}
	})
}

func TestParseCancel(t *testing.T) {
	t.Parallel()
	const good = `{"at_period_end":true,"reason":"other","dry_run":true}`
	want := MutationRequest{Mutation{Kind: KindCancel, TargetRef: "sub_1", AtPeriodEnd: true, Reason: "other"}, true}
	if got, err := ParseCancel("sub_1", []byte(good)); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err := ParseCancel("sub 1", []byte(good))
	wantInvalid(t, "sub 1", err, "subscription_ref must be")
	for body, message := range map[string]string{
		`{"reason":"other","dry_run":false}`:                   "at_period_end is missing",
		`{"at_period_end":1,"reason":"other","dry_run":false}`: "at_period_end must be true or false",
	} {
		_, err := ParseCancel("sub_1", []byte(body))
		wantInvalid(t, body, err, message)
	}
}

func TestParseCustomerQuery(t *testing.T) {
	t.Parallel()
	got, err := ParseCustomerQuery([]byte(`{"email":" Ann@Example.com\n","phone":"+1 (202) 555-0142","card_last4":"0042","order_ref":null}`))
	if want := (CustomerQuery{Email: "Ann@Example.com", Phone: "+12025550142", CardLast4: "0042"}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	for body, message := range map[string]string{
		`{}`:                                   "The query has no identifier",
		`{"email":null}`:                       "The query has no identifier",
		`{"email":"a@b.example","name":"Ann"}`: "name is not a known identifier",
		`{"ann@example.com":"x"}`:              "A field is not a known identifier",
		`{"email":" "}`:                        "email must be 1 to 512",
		`{"card_last4":4242}`:                  "card_last4 must be a string",
		`{"card_last4":"42424"}`:               "card_last4 must be four digits",
		`{"phone":"202-555-0142"}`:             "phone must be in E.164",
		`{"phone":"--","email":"a@b.example"}`: "phone must be in E.164",
	} {
		_, err := ParseCustomerQuery([]byte(body))
		wantInvalid(t, body, err, message)
	}
}

func TestParseAttemptsQuery(t *testing.T) {
	t.Parallel()
	got, err := ParseAttemptsQuery([]byte(`{"updated_since":"2025-09-20T02:00:00+02:00","limit":200,"cursor":null}`))
	if err != nil || !got.UpdatedSince.Equal(time.Date(2025, 9, 20, 0, 0, 0, 0, time.UTC)) || got.Limit != 200 {
		t.Errorf("got %+v, %v", got, err)
	}
	for body, message := range map[string]string{
		`{"limit":1}`:                    "updated_since is missing",
		`{"updated_since":"2025-09-20"}`: "updated_since must be an RFC 3339 time",
		`{"cursor":"c","limit":0}`:       "limit must be at least 1",
		`{"cursor":""}`:                  "cursor is empty",
	} {
		_, err := ParseAttemptsQuery([]byte(body))
		wantInvalid(t, body, err, message)
	}
}

// FuzzParse checks that every parser answers any bytes with a value or a 400,
// and that a refund it accepts means the same once written out afresh.
func FuzzParse(f *testing.F) {
	f.Add([]byte(goodRefund))
	f.Add([]byte(`{"at_period_end":false,"reason":"other","dry_run":false}`))
	f.Add([]byte(`{"email":"a@b.example","phone":"+12025550142"}`))
	f.Add([]byte(`{"updated_since":"2025-09-20T00:00:00Z","limit":200}`))
	for body := range unreadableRefunds {
		f.Add([]byte(body[:min(len(body), 400)]))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		refund, refundErr := ParseRefund(body)
		_, cancelErr := ParseCancel("sub_1", body)
		_, queryErr := ParseCustomerQuery(body)
		_, attemptsErr := ParseAttemptsQuery(body)
		for _, err := range []error{refundErr, cancelErr, queryErr, attemptsErr} {
			if e, ok := errors.AsType[*Error](err); err != nil && (!ok || e.Code != InvalidRequest || strings.Contains(e.Message, "@")) {
				t.Fatalf("the error is %v", err)
			}
		}
		if refundErr != nil {
			return
		}
		again, err := json.Marshal(map[string]any{
			"transaction_ref": refund.TargetRef, "amount": refund.Amount, "reason": refund.Reason, "dry_run": refund.DryRun,
		})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := ParseRefund(again); err != nil || got != refund || refund.Amount.AmountMinor < 1 || !json.Valid(body) {
			t.Fatalf("accepted as %+v, which reads back as %+v, %v", refund, got, err)
		}
	})
}
