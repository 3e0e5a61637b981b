package stripesim

import (
	"net/url"
	"path"
	"strings"
)

// An endpoint reads its parameters and returns the work to do. The two steps are
// apart because Stripe stores the outcome of the second under the idempotency
// key, but not a failure of the first. Only the second may touch the account, so it
// also finds the "No such" errors, which are not stored either.
type endpoint func(*account, *call) action

// action runs under the lock.
type action func() (object, *Error)

type route struct {
	answers  shape
	endpoint endpoint
}

var routes = map[string]route{
	"GET /v1/balance":              {one(kindBalance), (*account).getBalance},
	"GET /v1/balance_transactions": {many(kindTransaction), func(a *account, c *call) action { return a.transactions.listAll(c) }},

	"GET /v1/charges":        {many(kindCharge), (*account).listCharges},
	"GET /v1/charges/search": {many(kindCharge), (*account).searchCharges},
	"GET /v1/charges/{id}":   {one(kindCharge), func(a *account, c *call) action { return a.charges.retrieve(c) }},
	"POST /v1/charges/{id}":  {one(kindCharge), (*account).updateCharge},

	"GET /v1/checkout/sessions":      {many(kindSession), (*account).listSessions},
	"GET /v1/checkout/sessions/{id}": {one(kindSession), func(a *account, c *call) action { return a.sessions.retrieve(c) }},

	"GET /v1/credit_notes":            {many(kindCreditNote), (*account).listCreditNotes},
	"POST /v1/credit_notes":           {one(kindCreditNote), (*account).createCreditNote},
	"GET /v1/credit_notes/{id}":       {one(kindCreditNote), func(a *account, c *call) action { return a.creditNotes.retrieve(c) }},
	"POST /v1/credit_notes/{id}/void": {one(kindCreditNote), (*account).voidCreditNote},

	"GET /v1/customers":         {many(kindCustomer), (*account).listCustomers},
	"POST /v1/customers":        {one(kindCustomer), (*account).createCustomer},
	"GET /v1/customers/search":  {many(kindCustomer), (*account).searchCustomers},
	"GET /v1/customers/{id}":    {one(kindCustomer), func(a *account, c *call) action { return a.customers.retrieve(c) }},
	"DELETE /v1/customers/{id}": {one(kindCustomer), (*account).deleteCustomer},

	"GET /v1/disputes":      {many(kindDispute), (*account).listDisputes},
	"GET /v1/disputes/{id}": {one(kindDispute), func(a *account, c *call) action { return a.disputes.retrieve(c) }},

	"GET /v1/events": {many(kindEvent), (*account).listEvents},

	"GET /v1/invoiceitems": {many(kindInvoiceItem), (*account).listInvoiceItems},

	"GET /v1/invoices":                      {many(kindInvoice), (*account).listInvoices},
	"GET /v1/invoices/search":               {many(kindInvoice), (*account).searchInvoices},
	"GET /v1/invoices/{id}":                 {one(kindInvoice), func(a *account, c *call) action { return a.invoices.retrieve(c) }},
	"GET /v1/invoices/{id}/lines":           {many(kindLine), (*account).listLines},
	"POST /v1/invoices/{id}/attach_payment": {one(kindInvoice), (*account).attachPayment},
	"POST /v1/invoices/{id}/finalize":       {one(kindInvoice), (*account).finalizeInvoice},
	"POST /v1/invoices/{id}/void":           {one(kindInvoice), (*account).voidInvoice},

	"GET /v1/payment_intents":               {many(kindIntent), func(a *account, c *call) action { return a.intents.listAll(c) }},
	"POST /v1/payment_intents":              {one(kindIntent), (*account).createIntent},
	"GET /v1/payment_intents/search":        {many(kindIntent), (*account).searchIntents},
	"GET /v1/payment_intents/{id}":          {one(kindIntent), func(a *account, c *call) action { return a.intents.retrieve(c) }},
	"POST /v1/payment_intents/{id}/cancel":  {one(kindIntent), (*account).cancelIntent},
	"POST /v1/payment_intents/{id}/capture": {one(kindIntent), (*account).captureIntent},

	"GET /v1/prices":  {many(kindPrice), func(a *account, c *call) action { return a.prices.listAll(c) }},
	"POST /v1/prices": {one(kindPrice), (*account).createPrice},

	"GET /v1/products":      {many(kindProduct), (*account).listProducts},
	"POST /v1/products":     {one(kindProduct), (*account).createProduct},
	"GET /v1/products/{id}": {one(kindProduct), func(a *account, c *call) action { return a.products.retrieve(c) }},

	"GET /v1/refunds":      {many(kindRefund), (*account).listRefunds},
	"POST /v1/refunds":     {one(kindRefund), (*account).createRefund},
	"GET /v1/refunds/{id}": {one(kindRefund), func(a *account, c *call) action { return a.refunds.retrieve(c) }},

	"POST /v1/subscription_items/{id}/usage_records": {one(kindItem), (*account).recordUsage},

	"GET /v1/subscription_schedules/{id}":          {one(kindSchedule), func(a *account, c *call) action { return a.schedules.retrieve(c) }},
	"POST /v1/subscription_schedules/{id}/release": {one(kindSchedule), (*account).releaseSchedule},

	"GET /v1/subscriptions":         {many(kindSubscription), (*account).listSubscriptions},
	"POST /v1/subscriptions":        {one(kindSubscription), (*account).createSubscription},
	"GET /v1/subscriptions/search":  {many(kindSubscription), (*account).searchSubscriptions},
	"GET /v1/subscriptions/{id}":    {one(kindSubscription), func(a *account, c *call) action { return a.subscriptions.retrieve(c) }},
	"POST /v1/subscriptions/{id}":   {one(kindSubscription), (*account).updateSubscription},
	"DELETE /v1/subscriptions/{id}": {one(kindSubscription), (*account).deleteSubscription},

	"GET /v1/transfers": {many(kindTransfer), (*account).listTransfers},
}

// findRoute takes an escaped path. As at Stripe, the ids "", "." and "search"
// reach another endpoint instead of failing.
func findRoute(method, escapedPath string) (r route, id string, ok bool) {
	escapedPath = path.Clean(escapedPath)
	r, ok = routes[method+" "+escapedPath]
	if ok {
		return r, "", true
	}
	idSegment := 3
	if strings.HasPrefix(escapedPath, "/v1/checkout/") {
		idSegment++
	}
	segments := strings.Split(escapedPath, "/")
	if len(segments) <= idSegment {
		return route{}, "", false
	}
	id, err := url.PathUnescape(segments[idSegment])
	segments[idSegment] = "{id}"
	r, ok = routes[method+" "+strings.Join(segments, "/")]
	return r, id, ok && err == nil
}
