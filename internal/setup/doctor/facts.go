package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

// Facts asks the merchant's endpoint about the newest customer, as get_customer would.
func Facts(ctx context.Context, endpoint stripeadapter.FactsEndpoint, api *stripeapi.Client, options mapping.Options) []Finding {
	if endpoint.URL == nil {
		return nil
	}
	customer := &stripe.Customer{ID: "cus_none"}
	if newest, err := api.Customers("").Page(ctx, stripeapi.Span{Limit: 1}); err == nil && len(newest.Data) > 0 {
		customer = newest.Data[0]
	}
	shown, _ := options.Customer(customer, nil, nil, time.Now()) // only a payment can fail it
	facts, err := endpoint.Ask(ctx, customer.ID)
	var leftOut []string
	if err == nil {
		leftOut, err = options.AddFacts(shown.Attributes, facts)
	}
	if e, ok := errors.AsType[*contract.Error](err); ok {
		return []Finding{{
			Fail, "facts", e.Message + " Until that is mended, get_customer answers 503, and no identity can be proved",
			`Have it answer GET ?customer=… within 2 s, with 200 and {"attributes": {...}}, which is empty for a customer whom it does not know.`,
		}}
	}
	findings := []Finding{{OK, "facts", fmt.Sprintf("CUSTOMER_FACTS_URL answers. Attributes of the newest customer that are passed on: %d", len(facts)-len(leftOut)), ""}}
	if len(leftOut) > 0 {
		findings = append(findings, Finding{
			Warn, "facts", "These attributes are left out: " + strings.Join(leftOut, ", "),
			"Give each a plain name that no other attribute has, and text, a boolean or a number of up to 12 digits. Contact and card data are never passed on.",
		})
	}
	return findings
}
