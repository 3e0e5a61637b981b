package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"stripe-provider/contract"
)

// expectCandidates expects exactly the customers given.
func (r *run) expectCandidates(ctx context.Context, q customerQuery, want ...string) error {
	got, err := r.search(ctx, q)
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("candidates is %v, expected %v", got, want)
	}
	return err
}

func (r *run) search(ctx context.Context, q customerQuery) ([]string, error) {
	found, err := fetch[contract.Candidates](ctx, r, findCustomers(q))
	refs := make([]string, len(found.Candidates))
	for i, c := range found.Candidates {
		refs[i] = c.CustomerRef
	}
	return refs, err
}

func (r *run) checkSearchByRef(ctx context.Context) error {
	q := customerQuery{CustomerRef: r.Customer}
	if err := r.expectCandidates(ctx, q, r.Customer); err != nil || len(r.customer.Phones) == 0 {
		return err
	}
	q.Phone = r.customer.Phones[0]
	return during("with the customer's phone", r.expectCandidates(ctx, q, r.Customer))
}

func (r *run) checkSearchByEmail(ctx context.Context) error {
	if len(r.customer.Emails) == 0 {
		return skipf("give a --customer who has an email")
	}
	email := r.customer.Emails[0]
	for _, tt := range []struct{ how, email string }{{"as on file", email}, {"in upper case", upperASCII(email)}} {
		got, err := r.search(ctx, customerQuery{Email: tt.email})
		// Customers can share an address, and fill the answer without ours.
		if err == nil && !slices.Contains(got, r.Customer) && len(got) < contract.MaxCandidates {
			err = fmt.Errorf("candidates is %v, expected it to hold %s", got, r.Customer)
		}
		if err != nil {
			return during(tt.how, err)
		}
	}
	return nil
}

// upperASCII leaves other letters alone, since not all of them fold back.
func upperASCII(s string) string {
	return strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' {
			return c - 'a' + 'A'
		}
		return c
	}, s)
}

func (r *run) checkSearchByTransaction(ctx context.Context) error {
	t := r.transaction
	q := customerQuery{TransactionRef: t.TransactionRef}
	if err := r.expectCandidates(ctx, q, t.CustomerRef); err != nil || t.OrderRef+t.CardLast4 == "" {
		return err
	}
	// Never on their own: a search index may not yet hold a fresh fixture.
	q.OrderRef, q.CardLast4 = t.OrderRef, t.CardLast4
	return during("with the charge's order_ref and card_last4", r.expectCandidates(ctx, q, t.CustomerRef))
}

func (r *run) checkSearchNarrows(ctx context.Context) error {
	return first(
		during("the customer with nobody's email",
			r.expectCandidates(ctx, customerQuery{CustomerRef: r.Customer, Email: absentEmail()})),
		during("the customer with nobody's charge",
			r.expectCandidates(ctx, customerQuery{CustomerRef: r.Customer, TransactionRef: absent(r.Transaction)})),
	)
}

func (r *run) checkSearchNobody(ctx context.Context) error {
	return first(
		during("by email", r.expectCandidates(ctx, customerQuery{Email: absentEmail()})),
		during("by customer_ref", r.expectCandidates(ctx, customerQuery{CustomerRef: absent(r.Customer)})),
	)
}

func (r *run) checkSearchInvalid(ctx context.Context) error {
	empty, unknown := findCustomers(customerQuery{}), findCustomers(customerQuery{})
	unknown.Body = []byte(`{"shoe_size":"44"}`)
	return first(
		during("an empty query", r.expectError(ctx, empty, contract.InvalidRequest)),
		during("only an unknown identifier", r.expectError(ctx, unknown, contract.InvalidRequest)),
	)
}
