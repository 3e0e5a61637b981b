package conformance

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
)

// probe is one call, perhaps made invalid on purpose.
type probe struct {
	caller.Request
	operation operation

	signAs func(*caller.Client) // changes the client before it signs
	tamper func(*http.Request)  // changes the request once it is signed
}

func get(op operation, path string) probe {
	return probe{operation: op, Request: caller.Request{Method: http.MethodGet, Path: path}}
}

func post(op operation, path string, body []byte) probe {
	return probe{operation: op, Request: caller.Request{Method: http.MethodPost, Path: path, Body: body}}
}

func describe() probe                  { return get(opDescribe, "/v1/describe") }
func getCustomer(ref string) probe     { return get(opGetCustomer, "/v1/customers/"+ref) }
func getTransaction(ref string) probe  { return get(opGetTransaction, "/v1/transactions/"+ref) }
func getSubscription(ref string) probe { return get(opGetSubscription, "/v1/subscriptions/"+ref) }
func getOperation(key string) probe {
	return get(opGetOperation, "/v1/operations/"+url.PathEscape(key))
}

func listTransactions(ref string) probe {
	return get(opListTransactions, "/v1/customers/"+ref+"/transactions")
}

type customerQuery struct {
	Email          string `json:"email,omitempty"`
	Phone          string `json:"phone,omitempty"`
	CustomerRef    string `json:"customer_ref,omitempty"`
	TransactionRef string `json:"transaction_ref,omitempty"`
	OrderRef       string `json:"order_ref,omitempty"`
	CardLast4      string `json:"card_last4,omitempty"`
}

func findCustomers(q customerQuery) probe {
	return post(opFindCustomers, "/v1/customers/search", encode(q))
}

type attemptsQuery struct {
	UpdatedSince contract.Time `json:"updated_since"`
	Cursor       string        `json:"cursor,omitempty"`
	Limit        int           `json:"limit"`
}

func listAttempts(q attemptsQuery) probe {
	return post(opListAttempts, "/v1/payment-attempts/list", encode(q))
}

type refundBody struct {
	TransactionRef string         `json:"transaction_ref"`
	Amount         contract.Money `json:"amount"`
	Reason         string         `json:"reason"`
	DryRun         bool           `json:"dry_run"`
}

type cancelBody struct {
	AtPeriodEnd bool   `json:"at_period_end"`
	Reason      string `json:"reason"`
	DryRun      bool   `json:"dry_run"`
}

// The reasons are those of the contract page's examples.

func refundOf(ref string, amount contract.Money) contract.Mutation {
	return contract.Mutation{Kind: contract.KindRefund, TargetRef: ref, Amount: amount, Reason: "service_issue"}
}

func cancelOf(ref string, atPeriodEnd bool) contract.Mutation {
	return contract.Mutation{Kind: contract.KindCancel, TargetRef: ref, AtPeriodEnd: atPeriodEnd, Reason: "forgot_to_cancel"}
}

func dryRun(m contract.Mutation) probe { return mutate(m, true) }

func execute(m contract.Mutation, key string) probe {
	p := mutate(m, false)
	p.Key = key
	return p
}

func mutate(m contract.Mutation, dry bool) probe {
	if m.Kind == contract.KindRefund {
		return post(opRefund, "/v1/refunds", encode(refundBody{m.TargetRef, m.Amount, m.Reason, dry}))
	}
	return post(opCancel, "/v1/subscriptions/"+m.TargetRef+"/cancel", encode(cancelBody{m.AtPeriodEnd, m.Reason, dry}))
}

func encode[T customerQuery | attemptsQuery | refundBody | cancelBody](body T) []byte {
	data, _ := json.Marshal(body) // cannot fail for these types
	return data
}

// newKey has the five parts of one of Chargeless's keys.
func newKey(kind contract.Kind) string {
	return caller.NewID() + ":ticket:" + caller.NewID() + ":" + string(kind) + ":" + caller.NewID()
}

var refPrefix = regexp.MustCompile(`^[a-z]{1,16}_`)

// absent returns a reference that names nothing. It keeps the fixture's prefix,
// such as "ch_", so that the server has to look it up.
func absent(fixture string) string {
	return refPrefix.FindString(fixture) + "check" + rand.Text()
}

func absentEmail() string { return absent("") + "@example.com" }
