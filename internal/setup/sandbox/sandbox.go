// Package sandbox creates, in a Stripe sandbox, the objects that a conformance run uses up.
package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"stripe-provider/mapping"

	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/client"
)

const (
	chargeAmount  = 4999
	monthlyAmount = 1999
	currency      = "usd"
	// The payments of this card are available at once. With an ordinary test card, a
	// refund could wait as pending for a new sandbox's empty balance.
	testCard = "pm_card_bypassPending"
)

// ErrNotTestKey is returned before anything is sent to Stripe.
var ErrNotTestKey = errors.New("seeding needs a test key (sk_test_, rk_test_ or rkcs_test_), since it makes payments")

// Fixtures names what [Seed] created.
type Fixtures struct {
	CustomerRef     string `json:"customer_ref"`
	TransactionRef  string `json:"transaction_ref"`
	SubscriptionRef string `json:"subscription_ref"`
	Email           string `json:"email"`
}

// Seed creates a customer with an address of its own, a refundable card charge of
// 49.99 USD and an active subscription. account is a connected account, or empty.
//
// An error names the step that failed, and never quotes Stripe, whose messages can
// hold part of the key. What earlier steps created stays in the sandbox.
func Seed(ctx context.Context, backend stripe.Backend, key, account string) (Fixtures, error) {
	if _, rest, _ := strings.Cut(key, "_"); !strings.HasPrefix(rest, "test_") || strings.HasPrefix(key, "pk_") {
		return Fixtures{}, ErrNotTestKey
	}
	s := seeder{
		api:  client.New(key, &stripe.Backends{API: backend, Connect: backend, Uploads: backend}),
		base: stripe.Params{Context: ctx},
		// A new address each time, so that a search by email finds one customer.
		made: Fixtures{Email: "conformance-" + strings.ToLower(rand.Text()[:10]) + "@example.com"},
	}
	if account != "" {
		s.base.StripeAccount = &account
	}
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"customer", s.createCustomer},
		{"product", s.createProduct},
		{"price", s.createPrice},
		{"subscription", s.createSubscription},
		// Last, so that it is the customer's newest transaction.
		{"charge", s.createCharge},
	} {
		if err := step.run(); err != nil {
			return Fixtures{}, fmt.Errorf("create the %s: %w", step.name, explain(ctx, err))
		}
	}
	return s.made, nil
}

type seeder struct {
	api            *client.API
	base           stripe.Params
	product, price string
	made           Fixtures
}

// errUnexpected covers a 200 too: stripe-go takes an empty object for a success.
var errUnexpected = errors.New("the answer from Stripe was not the object asked for")

func (s *seeder) createCustomer() error {
	customer, err := s.api.Customers.New(&stripe.CustomerParams{
		Params:          s.base,
		Email:           &s.made.Email,
		Name:            new("Conformance Run"),
		PaymentMethod:   new(testCard),
		InvoiceSettings: &stripe.CustomerInvoiceSettingsParams{DefaultPaymentMethod: new(testCard)},
	})
	if err != nil {
		return err
	}
	return keep(&s.made.CustomerRef, customer.ID)
}

func (s *seeder) createProduct() error {
	product, err := s.api.Products.New(&stripe.ProductParams{Params: s.base, Name: new("Conformance plan")})
	if err != nil {
		return err
	}
	return keep(&s.product, product.ID)
}

func (s *seeder) createPrice() error {
	price, err := s.api.Prices.New(&stripe.PriceParams{
		Params:     s.base,
		Product:    &s.product,
		Currency:   new(currency),
		UnitAmount: new(int64(monthlyAmount)),
		Recurring:  &stripe.PriceRecurringParams{Interval: new("month")},
	})
	if err != nil {
		return err
	}
	return keep(&s.price, price.ID)
}

func (s *seeder) createSubscription() error {
	sub, err := s.api.Subscriptions.New(&stripe.SubscriptionParams{
		Params:          s.base,
		Customer:        &s.made.CustomerRef,
		Items:           []*stripe.SubscriptionItemsParams{{Price: &s.price}},
		PaymentBehavior: new("error_if_incomplete"),
	})
	if err != nil {
		return err
	}
	if sub.Status != stripe.SubscriptionStatusActive {
		return errUnexpected
	}
	return keep(&s.made.SubscriptionRef, sub.ID)
}

func (s *seeder) createCharge() error {
	intent, err := s.api.PaymentIntents.New(&stripe.PaymentIntentParams{
		Params:             s.base,
		Customer:           &s.made.CustomerRef,
		Amount:             new(int64(chargeAmount)),
		Currency:           new(currency),
		Description:        new("Conformance order"),
		PaymentMethod:      new(testCard),
		PaymentMethodTypes: []*string{new("card")},
		CaptureMethod:      new("automatic"),
		Confirm:            new(true),
	})
	if err != nil {
		return err
	}
	if intent.Status != stripe.PaymentIntentStatusSucceeded || intent.LatestCharge == nil {
		return errUnexpected
	}
	return keep(&s.made.TransactionRef, intent.LatestCharge.ID)
}

func keep(field *string, id string) error {
	if id == "" {
		return errUnexpected
	}
	*field = id
	return nil
}

// explain puts err in words that are safe to print.
func explain(ctx context.Context, err error) error {
	stripeErr, answered := errors.AsType[*stripe.Error](err)
	failure := mapping.Classify(err)
	switch {
	case errors.Is(err, errUnexpected):
		return err
	case !answered && ctx.Err() != nil:
		return ctx.Err()
	case !answered:
		return failure
	case stripeErr.HTTPStatusCode == http.StatusUnauthorized:
		return errors.New("the API key is not valid, or has expired")
	case stripeErr.Code == stripe.ErrorCodeAccountInvalid:
		return errors.New("the API key has no access to the connected account")
	case failure.Right != "":
		return fmt.Errorf("the API key lacks the permission %s; grant it, or seed with a secret test key", failure.Right)
	default:
		return fmt.Errorf("status %d from Stripe, code %q, request %s", stripeErr.HTTPStatusCode, stripeErr.Code, stripeErr.RequestID)
	}
}
