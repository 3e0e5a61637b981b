package stripeadapter_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/stripeadapter"
)

// A merchant's own server mounts the adapter under a path, beside its other routes.
func Example() {
	stripeURL, redisAddr, charge, stop := startStandIns()
	defer stop()

	adapter := stripeadapter.New(stripeadapter.Config{
		Account: stripeadapter.NewAccount(stripeadapter.AccountConfig{
			APIKey:    "sk_test_simulated",
			BaseURL:   stripeURL, // leave this out for Stripe itself
			RateLimit: 20,
		}),
		Ledger: idem.NewLedger(idem.Config{
			Redis:     redis.NewClient(&redis.Options{Addr: redisAddr, ContextTimeoutEnabled: true}),
			Namespace: "{shop:test}",
		}),
		SigningSecrets: []string{"srmps_example"},
		PublicURL:      &url.URL{Scheme: "https", Host: "shop.example.com", Path: "/chargeless"},
	})
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go adapter.Watch(ctx) // rebuilds the ledger and follows open keys
	defer adapter.Wait()  // after the HTTP server has shut down

	shop := http.NewServeMux()
	shop.Handle("/chargeless/", adapter)

	// Chargeless asks for a refund.
	body := fmt.Appendf(nil, `{"transaction_ref":%q,"amount":{"amount_minor":500,"currency":"USD"},"reason":"service_issue","dry_run":false}`, charge)
	request := httptest.NewRequest(http.MethodPost, "https://shop.example.com/chargeless/v1/refunds", bytes.NewReader(body))
	request.Header.Set(contract.HeaderKey, "example-1")
	contract.SignRequest(request, body, "srmps_example", time.Now())
	answer := httptest.NewRecorder()
	shop.ServeHTTP(answer, request)

	var result contract.RefundResult
	if err := json.Unmarshal(answer.Body.Bytes(), &result); err != nil {
		log.Print(err)
	}
	fmt.Println(answer.Code, result.Status, result.Amount)
	// Output: 200 succeeded {500 USD}
}

// startStandIns starts a simulated Stripe that holds one charge, and a Redis.
func startStandIns() (stripeURL, redisAddr, charge string, stop func()) {
	sim := stripesim.New(stripesim.Options{})
	charge = sim.AddCharge(stripesim.Charge{Customer: sim.AddCustomer(stripesim.Customer{})})
	store, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(sim)
	return server.URL, store.Addr(), charge, func() { server.Close(); store.Close() }
}
