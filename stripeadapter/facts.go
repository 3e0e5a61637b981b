package stripeadapter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

const (
	factsBudget   = 2 * time.Second
	maxFactsBytes = 64 << 10
)

// FactsEndpoint is where the merchant's own system gives a customer's attributes. With no URL there are none.
type FactsEndpoint struct {
	URL   *url.URL
	Token string
}

// A redirect is not followed: only a 200 counts, and the token is for one address.
var factsClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Ask returns a customer's facts. Its error is a 503 in our own words, since the
// endpoint's could hold anything.
func (e FactsEndpoint) Ask(ctx context.Context, customerRef string) (mapping.Facts, error) {
	if e.URL == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, factsBudget)
	defer cancel()
	status, body, err := e.get(ctx, customerRef)
	var (
		answer struct {
			Attributes mapping.Facts `json:"attributes"`
		}
		problem string
	)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		problem = "did not answer within " + factsBudget.String()
	case err != nil:
		problem = "could not be reached, or broke off its answer"
	case status != http.StatusOK:
		problem = fmt.Sprint("answered ", status, " and not 200")
	case len(body) > maxFactsBytes:
		problem = "answered with more than 64 KiB"
	case json.Unmarshal(body, &answer) != nil || answer.Attributes == nil:
		problem = `did not answer with JSON of the form {"attributes": {...}}`
	default:
		return answer.Attributes, nil
	}
	return nil, contract.Errorf(contract.Unavailable, "CUSTOMER_FACTS_URL %s.", problem)
}

func (e FactsEndpoint) get(ctx context.Context, customerRef string) (status int, body []byte, err error) {
	address, query := *e.URL, e.URL.Query()
	query.Set("customer", customerRef)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Accept", "application/json")
	if e.Token != "" {
		request.Header.Set("Authorization", "Bearer "+e.Token)
	}
	response, err := factsClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxFactsBytes+1))
	return response.StatusCode, body, err
}
