package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/ops/console"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/stripeadapter"
)

func startOnOnePort(t *testing.T, base, path string) (*Server, *testkit.Rig) {
	t.Helper()
	rig, public := testkit.NewRig(t, testkit.Options{Clock: testkit.Running()}), "https://shop.example.com"+base
	publicURL, _ := url.Parse(public)
	consoleURL, _ := url.Parse(public + path)
	s, err := Start(t.Context(), Config{
		ListenAddr: "127.0.0.1:0", AdminAddr: "127.0.0.1:0", Account: stripeadapter.AccountConfig{APIKey: "rk_test_1", BaseURL: rig.StripeURL},
		Ledger:  idem.Config{Redis: rig.Redis().Client(), Namespace: "{test}"},
		Adapter: stripeadapter.Config{SigningSecrets: []string{"srmps_1"}, PublicURL: publicURL},
		Console: console.Config{Addr: "not an address", Path: path, URL: consoleURL, Users: []console.User{{Name: "olga", Password: "right"}}},
	})
	rig.Must(err)
	t.Cleanup(func() { rig.Must(s.Wait(t.Context())) })
	return s, rig
}

func (s *Server) page(t *testing.T, path string) (status int, body string) {
	t.Helper()
	answer, err := http.Get("http://olga:right@" + s.Addr.String() + path)
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	defer func() { _ = answer.Body.Close() }()
	text, _ := io.ReadAll(answer.Body)
	return answer.StatusCode, string(text)
}

func TestConsolePath_IsServedWhetherOrNotAProxyStripsTheBase(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ base, path string }{{"", "/console"}, {"/billing", "/console"}, {"/billing", "/billing"}, {"/a/b", "/a"}} {
		s, _ := startOnOnePort(t, tc.base, tc.path)
		for _, base := range []string{tc.base, ""} {
			for _, page := range []string{"", "/", "/tasks"} {
				if status, body := s.page(t, base+tc.path+page); status != http.StatusOK || !strings.Contains(body, `href="`+tc.base+tc.path+`/report"`) {
					t.Errorf("%+v: %s answered %d:\n%s", tc, base+tc.path+page, status, body)
				}
			}
			for _, path := range []string{base + "/v1/describe", tc.path + "x"} {
				if status, body := s.page(t, path); status != http.StatusUnauthorized || !strings.Contains(body, "signature") {
					t.Errorf("%+v: %s answered %d:\n%s", tc, path, status, body)
				}
			}
			if status, _ := s.page(t, base+"/healthz"); status != http.StatusOK {
				t.Errorf("%+v: the probe answered %d", tc, status)
			}
		}
	}
}

func TestConsolePath_ABusyConsoleLeavesRoomForTheContract(t *testing.T) {
	t.Parallel()
	s, rig := startOnOnePort(t, "", "/console")
	shared, hold := s.public.Handler.(*sharedPort), make(chan struct{})
	defer close(hold)
	rig.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		if r.Form.Has("created[lte]") && r.Path == "/v1/refunds" { // a report's
			<-hold
		}
		return stripesim.Fault{}
	})
	var turnedAway sync.WaitGroup
	const visitors = maxConnections + 100
	turnedAway.Add(visitors - maxConsoleConnections)
	for range visitors {
		connection, err := net.Dial("tcp", s.Addr.String())
		rig.Must(err)
		t.Cleanup(func() { _ = connection.Close() })
		fmt.Fprint(connection, "GET /console/report HTTP/1.1\r\nHost: x\r\nAuthorization: Basic b2xnYTpyaWdodA==\r\n\r\n")
		go func() {
			if answer, _ := io.ReadAll(connection); strings.Contains(string(answer), "The console is busy") {
				turnedAway.Done()
			}
		}()
	}
	turnedAway.Wait()
	if held := len(shared.places); held != maxConsoleConnections {
		t.Fatalf("%d pages are under way", held)
	}
	charge := rig.Sim.AddCharge(stripesim.Charge{Customer: rig.Sim.AddCustomer(stripesim.Customer{})})
	toServer := &http.Client{Timeout: time.Minute, Transport: &http.Transport{DialTLSContext: func(_ context.Context, network, _ string) (net.Conn, error) {
		return net.Dial(network, s.Addr.String())
	}}}
	answer, err := caller.Client{BaseURL: "https://shop.example.com", Secret: "srmps_1", HTTP: toServer}.Do(t.Context(), caller.Request{
		Method: http.MethodPost, Path: "/v1/refunds", Key: "k",
		Body: fmt.Appendf(nil, `{"transaction_ref":%q,"amount":{"amount_minor":1,"currency":"USD"},"reason":"other","dry_run":false}`, charge),
	})
	if err != nil || answer.Status != http.StatusOK {
		t.Errorf("the refund was answered %d %s, %v", answer.Status, answer.Body, err)
	}
}
