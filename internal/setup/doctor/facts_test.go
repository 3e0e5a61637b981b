package doctor

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

func TestFacts(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	customer := sim.AddCustomer(stripesim.Customer{})
	for body, want := range map[string][]string{
		`{"attributes":{"tokens":7}}`:                         nil,
		`{"attributes":{"guest":true,"email":"a@b.example"}}`: {"warn: These attributes are left out: email, guest"},
		`{"attributes":[]}`:                                   {"fail: CUSTOMER_FACTS_URL did not answer with JSON"},
	} {
		merchant := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("customer") == customer {
				_, _ = w.Write([]byte(body))
			}
		}))
		address, _ := url.Parse(merchant.URL)
		api := accountOn(t, sim, mapping.Options{}).Client()
		wantTrouble(t, Facts(t.Context(), stripeadapter.FactsEndpoint{URL: address, Token: "hunter2"}, api, mapping.Options{}), want...)
		merchant.Close()
		wantTrouble(t, Facts(t.Context(), stripeadapter.FactsEndpoint{URL: address}, api, mapping.Options{}), "could not be reached")
	}
}
