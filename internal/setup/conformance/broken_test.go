package conformance_test

import (
	"slices"
	"testing"

	"stripe-provider/internal/setup/conformance"
)

type brokenServer struct {
	rule    string
	detail  string
	fault   string
	edit    edit
	pending int
	warns   bool
}

var brokenServers = []brokenServer{
	{rule: "describe", detail: "capabilities.outcome_callbacks is missing", edit: edit{"describe", `"outcome_callbacks":false,`, ""}},
	{rule: "describe", detail: "expected true", warns: true, edit: edit{"describe", `method":true`, `method":false`}},

	{rule: "signature-missing", detail: "describe answered 200, expected 401 or 403", fault: "optional signature"},
	{rule: "signature-wrong-key", detail: "refund answered 404", fault: "open refunds"},
	{rule: "signature-old", detail: "answered 200", fault: "old signature"},
	{rule: "signature-ahead", detail: "answered 200", fault: "future signature"},
	{rule: "signature-body", detail: "answered 200", fault: "trimmed body"},
	{rule: "signature-path", detail: "answered 404", fault: "trimmed path"},
	{rule: "signature-key", detail: "answered 400", fault: "unsigned key"},
	{rule: "bearer", detail: "without a token", fault: "no bearer"},
	{rule: "bearer", detail: "with a wrong token", fault: "any bearer"},

	{rule: "get-customer", detail: "customer_ref is cus_2, expected cus_1", edit: edit{"customers/cus_1", "cus_1", "cus_2"}},
	{rule: "get-customer", detail: "prior_chargebacks[0].at", warns: true, edit: edit{
		"customers/cus_1", `backs":\[`, `$0{"at":"2020-01-01T00:00:00Z","amount":{"amount_minor":1,"currency":"USD"},"status":"won"}`,
	}},
	{rule: "get-transaction", detail: "amount.amount_minor is 4999.0", edit: edit{"transactions/", "4999", "4999.0"}},
	{rule: "get-transaction", detail: "settlement is missing", edit: edit{"transactions/", `,"settlement":null`, ""}},
	{rule: "get-transaction", detail: "transaction_ref is ch_2", edit: edit{"transactions/", "ch_1", "ch_2"}},
	{rule: "get-transaction", detail: "the --customer given", edit: edit{"transactions/", "cus_1", "cus_2"}},
	{rule: "get-subscription", detail: `phase is "trialing"`, edit: edit{"subscriptions/", "active", "trialing"}},
	{rule: "get-subscription", detail: "subscription_ref is sub_2", edit: edit{"subscriptions/", "sub_1", "sub_2"}},
	{rule: "list-transactions", detail: "transactions[0].customer_ref is cus_2", edit: edit{"/transactions", "cus_1", "cus_2"}},
	{rule: "list-transactions", detail: "lacks ch_1", warns: true, edit: edit{"cus_1/transactions", "ch_1", "ch_2"}},
	{rule: "not-found", detail: "get_transaction answered 200, expected 404 not_found", fault: "any charge"},
	{rule: "unknown-operation", detail: "answered 404", fault: "unknown is 404"},
	{rule: "unknown-operation", detail: "idempotency_key is", edit: edit{"operations", ":ticket:", ":chat:"}},
	{rule: "unknown-route", detail: "answered 200", warns: true, fault: "catch-all"},

	{rule: "search-customer", detail: "candidates is [], expected [cus_1]", fault: "blind to cus_1"},
	{rule: "search-customer", detail: "phone", fault: "blind to " + phone},
	{rule: "search-email", detail: "in upper case", fault: "exact email"},
	{rule: "search-transaction", detail: "candidates is []", fault: "blind to ch_1"},
	{rule: "search-transaction", detail: "order_ref", fault: "blind to ord_1"},
	{rule: "search-every-identifier", detail: "candidates is [cus_1], expected []", fault: "any identifier"},
	{rule: "search-nobody", detail: "answered 404", fault: "nobody is 404"},
	{rule: "search-invalid", detail: "expected 400 invalid_request", fault: "empty query"},

	{rule: "payment-attempts", detail: "page 2: attempts[0] is out of place", edit: edit{"attempts", `"c"`, `"b"`}},
	{rule: "payment-attempts", detail: "page 1: attempts[0] is out of place", edit: edit{"attempts", "2026", "2025"}},
	{rule: "payment-attempts", detail: "the limit of 2", fault: "no limit"},
	{rule: "payment-attempts-cursor", detail: "answered 200", fault: "any cursor"},

	{rule: "invalid-body", detail: `amount_minor "100"`, fault: "quoted amounts"},
	{rule: "integer-amount", detail: "answered 200", warns: true, fault: "float amounts"},
	{rule: "key-required", detail: "refund answered 200", fault: "keyless refund"},
	{rule: "key-required", detail: "cancel_subscription answered 200", fault: "keyless cancel_subscription"},
	{rule: "dry-run-key", detail: "answered 200", warns: true, fault: "keyed dry run"},

	{rule: "dry-refund", detail: "from 4999 to 4899", fault: "wet refund"},
	{rule: "dry-refund", detail: "amount is", edit: edit{"refunds", ":100,", ":4999,"}},
	{rule: "dry-refund", detail: "merchant_hold", warns: true, fault: "hold"},
	{rule: "dry-over-refund", detail: "expected 422 amount_exceeds_refundable", fault: "shallow dry run"},
	{rule: "dry-currency", detail: "expected 422 currency_mismatch", fault: "any currency"},
	{rule: "dry-cancel", detail: "cancel_at_period_end is true", fault: "wet cancel_subscription"},

	{rule: "refund", detail: "idempotency_key is", edit: edit{"refunds", ":ticket:", ":chat:"}},
	{rule: "refund", detail: "422 merchant_hold", fault: "hold"},
	{rule: "refund-replay", detail: "answered 409", fault: "replay conflicts"},
	{rule: "refund-conflict", detail: "expected 409 idempotency_conflict", fault: "no conflict in refund"},
	{rule: "refund-conflict", detail: "another amount", fault: "forgets refund"},
	{rule: "refund-operation", detail: "status is unknown", fault: "no operations"},
	{rule: "refund-operation", detail: "refund_ref is re_2, expected re_1", edit: edit{"operations", "re_1", "re_2"}},
	{rule: "refund-listed", detail: "refunds holds the refund's idempotency_key 0 times", fault: "no effect"},
	{rule: "refund-listed", detail: "2 times", fault: "replay executes"},
	{rule: "refund-listed", detail: "prior_refunds holds", edit: edit{"customers/", ":ticket:", ":chat:"}},
	{rule: "refund-listed", detail: "says pending", fault: "lists pending", pending: 100},
	{rule: "over-refund", detail: "answered 200", fault: "forgets earlier refunds"},
	{rule: "over-refund-replay", detail: "status is unknown", fault: "forgets refusals"},
	{rule: "over-refund-replay", detail: "refusal.code is x_other", edit: edit{"operations", "amount_exceeds_refundable", "x_other"}},

	{rule: "cancel", detail: "at_period_end is false, expected true", edit: edit{"cancel", "true", "false"}},
	{rule: "cancel-replay", detail: "422 already_canceled", fault: "forgets cancel_subscription"},
	{rule: "cancel-conflict", detail: "answered 200", fault: "no conflict in cancel_subscription"},
	{rule: "cancel-operation", detail: "target_ref is sub_2", edit: edit{"operations", "sub_1", "sub_2"}},
	{rule: "cancel-shown", detail: "cancel_at_period_end is false", fault: "no effect"},
	{rule: "cancel-shown", detail: "until its period ends", fault: "cancels at once"},
	{rule: "already-canceled", detail: "expected 422 already_canceled", fault: "cancels twice"},

	{rule: "error-envelope", detail: "error.retryable is true", edit: edit{"", `"retryable":false`, `"retryable":true`}},
	{rule: "error-envelope", detail: "expected status 400", edit: edit{"", "credentials_rejected", "invalid_request"}},
	{rule: "content-type", detail: "text/plain", fault: "plain text"},
}

func TestRun_BrokenServers(t *testing.T) {
	t.Parallel()
	for _, tt := range brokenServers {
		t.Run(tt.rule, func(t *testing.T) {
			t.Parallel()
			p := newProvider()
			p.fault, p.edit, p.pendingPolls = tt.fault, tt.edit, tt.pending
			report := mustRun(t, setup(t, p))
			if tt.warns {
				wantLine(t, report, tt.rule, conformance.Warn, tt.detail)
				return
			}
			wantLine(t, report, tt.rule, conformance.Fail, tt.detail)
			if report.OK() {
				t.Error("the report is OK")
			}
		})
	}
}

func TestRun_EveryRuleHasABrokenServer(t *testing.T) {
	t.Parallel()
	for _, line := range mustRun(t, setup(t, newProvider())).Lines {
		// Only the schema rules are skipped, and TestRun_Schemas breaks those.
		if line.Verdict != conformance.Skip && !slices.ContainsFunc(brokenServers, func(b brokenServer) bool { return b.rule == line.Rule }) {
			t.Errorf("no server breaks %s", line.Rule)
		}
	}
}
