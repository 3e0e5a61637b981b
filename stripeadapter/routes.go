package stripeadapter

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/gorilla/mux"

	"stripe-provider/contract"
	"stripe-provider/internal/attemptfeed"
	"stripe-provider/internal/stripeapi/ratelimit"
)

func (a *Adapter) route() {
	// Cleaning a path would redirect, and Chargeless follows no redirect.
	a.router = mux.NewRouter().SkipClean(true)
	get := func(path string, h http.Handler) { a.router.Handle(path, h).Methods(http.MethodGet) }
	post := func(path string, h http.Handler) { a.router.Handle(path, h).Methods(http.MethodPost) }

	get("/v1/describe", signed(a, "describe", ratelimit.Read, a.describe()))
	post("/v1/customers/search", signed(a, "find_customers", ratelimit.Read, byBody(contract.ParseCustomerQuery, a.findCustomers)))
	get("/v1/customers/{ref}", signed(a, "get_customer", ratelimit.Read, byRef(a.getCustomer)))
	get("/v1/customers/{ref}/transactions", signed(a, "list_transactions", ratelimit.Read, byRef(a.listTransactions)))
	get("/v1/transactions/{ref}", signed(a, "get_transaction", ratelimit.Read, byRef(a.getTransaction)))
	get("/v1/subscriptions/{ref}", signed(a, "get_subscription", ratelimit.Read, byRef(a.getSubscription)))
	post("/v1/refunds", signed(a, "refund", ratelimit.Mutation, a.serveRefund))
	post("/v1/subscriptions/{ref}/cancel", signed(a, "cancel_subscription", ratelimit.Mutation, a.serveCancel))
	get("/v1/operations/{ref:.*}", signed(a, "get_operation", ratelimit.Mutation, a.serveOperation))
	if a.cfg.PaymentAttempts {
		feed := attemptfeed.Feed{Stripe: a.account.api, Mapping: a.account.opts, Now: a.cfg.Now, Budget: readBudget}
		post("/v1/payment-attempts/list", signed(a, "list_payment_attempts", ratelimit.Read, byBody(contract.ParseAttemptsQuery, feed.Page)))
	}

	if len(a.cfg.StripeWebhookSecrets) > 0 {
		post(stripeWebhookPath, serve(a, "stripe_webhook", ratelimit.Background, a.verifyStripeSignature, byBody(parseStripeEvent, a.handleStripeEvent)))
	}
	if a.cfg.Events != nil {
		post("/webhooks/chargeless", a.cfg.Events)
	}
	get("/healthz", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	get("/readyz", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if a.draining.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))

	unmatched := signed(a, "unmatched", ratelimit.Read, func(context.Context, *request) (struct{}, error) {
		return struct{}{}, contract.Errorf(contract.NotFound, "No such route. If the base URL has a path, set PUBLIC_URL.")
	})
	a.router.NotFoundHandler, a.router.MethodNotAllowedHandler = unmatched, unmatched
}

// byRef serves an operation whose argument is the reference in the path.
func byRef[T any](operation func(ctx context.Context, ref string) (T, error)) handler[T] {
	return func(ctx context.Context, r *request) (T, error) { return operation(ctx, r.ref) }
}

// byBody serves an operation whose argument is the body.
func byBody[Q, T any](parse func([]byte) (Q, error), operation func(context.Context, Q) (T, error)) handler[T] {
	return func(ctx context.Context, r *request) (none T, _ error) {
		query, err := parse(r.body)
		if err != nil {
			return none, err
		}
		return operation(ctx, query)
	}
}

func (a *Adapter) serveRefund(ctx context.Context, r *request) (contract.Result, error) {
	asked, err := contract.ParseRefund(r.body)
	return a.serveMutation(ctx, r, asked, err)
}

func (a *Adapter) serveCancel(ctx context.Context, r *request) (contract.Result, error) {
	asked, err := contract.ParseCancel(r.ref, r.body)
	return a.serveMutation(ctx, r, asked, err)
}

func (a *Adapter) serveMutation(ctx context.Context, r *request, asked contract.MutationRequest, parseErr error) (contract.Result, error) {
	r.target = asked.TargetRef
	if invalid, ok := errors.AsType[*contract.Error](parseErr); ok {
		return nil, a.rejectMutation(ctx, r.key, r.externalTicket, asked, invalid)
	}
	result, err := a.mutate(ctx, r.key, r.externalTicket, asked)
	switch result := result.(type) {
	case contract.RefundResult:
		r.outcome = result.Status
	case contract.CancelResult:
		r.outcome = result.Status
	}
	return result, err
}

func (a *Adapter) serveOperation(ctx context.Context, r *request) (contract.Operation, error) {
	op, err := a.getOperation(ctx, r.ref)
	r.key, r.target, r.outcome = r.ref, op.TargetRef, op.Status
	return op, err
}

func (a *Adapter) describe() handler[encoded] {
	body, err := json.Marshal(contract.Description{
		ContractVersion: "1.2",
		Capabilities: contract.Capabilities{
			PartialRefunds: true, CancelSubscription: true, CancelAtPeriodEnd: true,
			PaymentAttempts: a.cfg.PaymentAttempts,
		},
		Currencies:                     a.cfg.Currencies,
		RefundsToOriginalPaymentMethod: true,
	})
	return func(context.Context, *request) (encoded, error) { return body, err }
}
