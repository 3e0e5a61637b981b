package conformance

import "context"

// A rule passes when check returns nil, and fails on any error that is not
// from skipf or warnf.
type rule struct {
	name    string
	expects string
	check   func(*run, context.Context) error
	needs   []need
}

func newRule(name, expects string, check func(*run, context.Context) error, needs ...need) rule {
	return rule{name, expects, check, needs}
}

// rules is in running order. docs/check.md lists them.
var rules = []rule{
	newRule("describe", "describe answers in the contract's shape", (*run).checkDescribe),

	newRule("signature-missing", "an unsigned request is refused", (*run).checkUnsigned),
	newRule("signature-wrong-key", "every operation refuses another secret's signature", (*run).checkWrongSecret),
	newRule("signature-old", "a signature ten minutes old is refused", (*run).checkOldSignature),
	newRule("signature-ahead", "a signature ten minutes ahead is refused", (*run).checkFutureSignature),
	newRule("signature-body", "a body changed after signing is refused", (*run).checkTamperedBody),
	newRule("signature-path", "a path changed after signing is refused", (*run).checkTamperedPath),
	newRule("signature-key", "an idempotency key changed after signing is refused", (*run).checkTamperedKey),
	newRule("bearer", "a missing or wrong bearer token is refused", (*run).checkBearer, bearer),

	newRule("get-customer", "get_customer answers for the customer asked", (*run).checkCustomer, aCustomer),
	newRule("get-transaction", "get_transaction answers for the charge asked", (*run).checkTransaction, aTransaction),
	newRule("get-subscription", "get_subscription answers for the subscription asked", (*run).checkSubscription, cancels, aSubscription),
	newRule("list-transactions", "list_transactions holds only that customer's items", (*run).checkListing, aCustomer),
	newRule("not-found", "an unknown reference is 404 not_found", (*run).checkNotFound),
	newRule("unknown-operation", "a key never sent is 200 unknown", (*run).checkUnknownKey),
	newRule("unknown-route", "a path outside the contract is 404 not_found", (*run).checkUnknownRoute),

	newRule("search-customer", "a customer_ref finds that customer alone", (*run).checkSearchByRef, aCustomer, after("get-customer")),
	newRule("search-email", "an email finds its customer in any letter case", (*run).checkSearchByEmail, aCustomer, after("get-customer")),
	newRule("search-transaction", "a charge's identifiers find its customer", (*run).checkSearchByTransaction, aTransaction, after("get-transaction")),
	newRule("search-every-identifier", "a candidate fits every identifier given", (*run).checkSearchNarrows, aCustomer, after("get-customer")),
	newRule("search-nobody", "no match is 200 with no candidates", (*run).checkSearchNobody),
	newRule("search-invalid", "a query without an identifier is 400", (*run).checkSearchInvalid),

	newRule("payment-attempts", "payment attempts come in order, page after page", (*run).checkAttempts, listsAttempts),
	newRule("payment-attempts-cursor", "an unknown cursor is 400", (*run).checkUnknownCursor, listsAttempts),

	newRule("invalid-body", "a mutation that cannot be read is 400", (*run).checkInvalidBodies),
	newRule("integer-amount", "an amount written 100.0 is 400", (*run).checkFloatAmount),
	newRule("key-required", "a real mutation without a key is 400", (*run).checkKeyRequired),
	newRule("dry-run-key", "a dry run with a key is 400", (*run).checkDryRunKey),

	newRule("dry-refund", "a dry refund would succeed and changes nothing", (*run).checkDryRefund, aTransaction, after("get-transaction")),
	newRule("dry-over-refund", "a dry refund above the remainder is refused", (*run).checkDryOverRefund, aTransaction, after("dry-refund")),
	newRule("dry-currency", "a dry refund in another currency is refused", (*run).checkDryCurrency, aTransaction, after("dry-refund")),
	newRule("dry-cancel", "a dry cancellation would succeed and changes nothing", (*run).checkDryCancel, cancels, aSubscription, after("get-subscription")),

	newRule("refund", "a refund echoes its key, charge and amount", (*run).checkRefund, sandbox, aTransaction, after("get-transaction")),
	newRule("refund-replay", "the same key again gives the original result", (*run).checkRefundReplay, sandbox, aTransaction, after("refund")),
	newRule("refund-conflict", "the key with another amount or charge is 409", (*run).checkRefundConflict, sandbox, aTransaction, after("refund")),
	newRule("refund-operation", "get_operation reports the refund", (*run).checkRefundOperation, sandbox, aTransaction, after("refund")),
	newRule("refund-listed", "the reads show the refund once, with its key", (*run).checkRefundListed, sandbox, aTransaction, after("refund-operation")),
	newRule("over-refund", "a refund above the remainder is refused", (*run).checkOverRefund, sandbox, aTransaction, after("refund")),
	newRule("over-refund-replay", "a refused key stays refused, in get_operation too", (*run).checkRefusalReplay, sandbox, aTransaction, after("over-refund")),

	newRule("cancel", "a cancellation echoes its key, subscription and timing", (*run).checkCancel, sandbox, cancels, aSubscription, after("get-subscription")),
	newRule("cancel-replay", "the same key again gives the original result", (*run).checkCancelReplay, sandbox, cancels, aSubscription, after("cancel")),
	newRule("cancel-conflict", "the key with other parameters is 409", (*run).checkCancelConflict, sandbox, cancels, aSubscription, after("cancel")),
	newRule("cancel-operation", "get_operation reports the cancellation", (*run).checkCancelOperation, sandbox, cancels, aSubscription, after("cancel")),
	newRule("cancel-shown", "get_subscription shows the cancellation", (*run).checkCancelShown, sandbox, cancels, aSubscription, after("cancel-operation")),
	newRule("already-canceled", "cancelling again under a new key is already_canceled", (*run).checkAlreadyCanceled, sandbox, cancels, aSubscription, after("cancel-shown")),

	newRule("error-envelope", "every error's code, status and retryable agree", (*run).checkEnvelopes),
	newRule("content-type", "every answer is application/json", (*run).checkContentTypes),
	newRule("schemas", "every answer that has a schema fits it", (*run).checkSchemas, schemas),
	newRule("schemas-coverage", "every answer has a schema", (*run).checkSchemaCoverage, schemas),
}

// A need returns the reason to skip a rule, or nil.
type need func(*run) error

func unless(ok bool, reason string) error {
	if ok {
		return nil
	}
	return skipf("%s", reason)
}

func aCustomer(r *run) error     { return unless(r.Customer != "", "give --customer REF") }
func aTransaction(r *run) error  { return unless(r.Transaction != "", "give --transaction REF") }
func aSubscription(r *run) error { return unless(r.Subscription != "", "give --subscription REF") }
func bearer(r *run) error {
	return unless(r.Client.Bearer != "", "set BEARER_TOKEN if the server needs one")
}
func schemas(r *run) error { return unless(r.SchemaDir != "", "give --schemas DIR") }

func cancels(r *run) error {
	return unless(r.description.Capabilities.CancelSubscription, "describe does not declare cancel_subscription")
}

func listsAttempts(r *run) error {
	return unless(r.description.Capabilities.PaymentAttempts, "describe does not declare payment_attempts")
}

// sandbox is the only check before anything real is sent to a fixture. That a
// server accepts the srmps_ secret shows it to be a sandbox only if it refuses
// other secrets.
func sandbox(r *run) error {
	return first(
		unless(r.Sandbox, "give --sandbox, which refunds and cancels for real"),
		unless(r.verdicts["signature-wrong-key"] == Pass, "needs signature-wrong-key to pass, or this may be no sandbox"),
	)
}

func after(name string) need {
	return func(r *run) error {
		return unless(r.verdicts[name] == Pass || r.verdicts[name] == Warn, "needs "+name+" to pass")
	}
}
