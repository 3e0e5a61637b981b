package console

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/browsertest"
	"stripe-provider/internal/testkit/shoptest"
)

func admitting(entries ...string) (all []Admitted) {
	for _, entry := range entries {
		a, _ := ParseAdmitted(entry)
		all = append(all, a)
	}
	return all
}

// company has a console under /console, behind its identity provider.
type company struct {
	*shoptest.Shop
	t        *testing.T
	provider *identityProvider
	home     string
	handler  atomic.Value
}

func openCompany(t *testing.T) *company {
	t.Helper()
	c := &company{Shop: shoptest.Open(t), t: t}
	c.Follow()
	c.provider = startProvider(t, c.Now)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.handler.Load().(http.Handler).ServeHTTP(w, r) }))
	t.Cleanup(server.Close)
	c.home = server.URL + "/console"
	c.restart(func(*Config) {})
	return c
}

// restart puts another replica, which has nothing in memory, in the console's place.
func (c *company) restart(change func(*Config)) {
	address, _ := url.Parse(c.home)
	cfg := Config{URL: address, SingleSignOn: &SingleSignOn{
		Issuer: c.provider.issuer, ClientID: clientID, ClientSecret: clientSecret, APIKey: "rk_test_1",
		Operators: admitting("olga@example.com", "group:On call"), Viewers: admitting("@example.com"),
	}}
	change(&cfg)
	c.handler.Store(New(cfg, servicesOf(c.Shop, slog.New(slog.DiscardHandler))))
}

// window is Chromium at the company's console.
type window struct {
	*company
	ctx context.Context
}

// at does steps, waits for an element of the page that they lead to, and checks that page's text.
func (b window) at(element, shows string, steps ...chromedp.Action[chromedp.Void]) (address string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	b.Must(chromedp.Do(ctx, append(steps, chromedp.WaitVisible(element))...))
	page, err := chromedp.Run(ctx, chromedp.Evaluate[[2]string](`[location.href, document.body.innerText]`))
	if err != nil || !strings.Contains(page[1], shows) {
		b.t.Fatalf("want %q (%v) at %s:\n%s", shows, err, page[0], page[1])
	}
	return page[0]
}

const gatePage, consolePage, providersPage = "body.gate", "header.side", "#continue"

func TestSingleSignOn_InChromium(t *testing.T) {
	t.Parallel()
	b := window{ctx: browsertest.Open(t), company: openCompany(t)}
	toProvider := func(path string) {
		t.Helper()
		b.at(providersPage, "Identity provider", chromedp.Navigate(b.home+path))
	}
	goOn, signOut := chromedp.Click(providersPage), chromedp.Click(".who button")
	wantAt := func(got, path string) {
		t.Helper()
		if got != b.home+path {
			t.Fatalf("at %s, want %s", got, path)
		}
	}

	toProvider("/tasks?kind=stuck")
	wantAt(b.at(consolePage, "olga@example.com", goOn), "/tasks?kind=stuck")
	b.Advance(sessionLasts)
	b.at(providersPage, "Identity provider", chromedp.SendKeys("input[name=q]", "ch_1"+kb.Enter))
	wantAt(b.at(consolePage, "Nothing found", goOn), "/search?q=ch_1")
	b.at(gatePage, "You are signed out", signOut)

	used := b.provider.issue(func(*idToken) {})
	for name, change := range map[string]func(*idToken){
		"signed with another key": func(token *idToken) { token.key = signingKeys()[1] },
		"for another client":      claiming("aud", "other"),
		"of another issuer":       claiming("iss", "https://other.example"),
		"expired":                 claiming("exp", b.Now().Add(-time.Minute).Unix()),
		"without the nonce":       claiming("nonce", ""),
		"replayed":                func(token *idToken) { token.raw = used },
		"unsigned": func(token *idToken) {
			payload, _ := json.Marshal(token.claims)
			token.raw = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + base64.RawURLEncoding.EncodeToString(payload) + "."
		},
	} {
		t.Log(name)
		b.provider.issue(change)
		toProvider("/")
		b.at(gatePage, "did not confirm who you are", goOn)
	}
	b.provider.issue(claiming("email", "mallory@example.org"))
	toProvider("/")
	b.at(gatePage, "not open to you", goOn)

	b.provider.issue(func(*idToken) {})
	toProvider("/")
	callback, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.querySelector("#continue").href`))
	b.Must(err)
	strangers := newVisit(b.company).toCallback("/")
	for _, forged := range []string{callback + "X", strings.Split(callback, "&state=")[0], strangers} {
		b.at(gatePage, "did not begin in this browser", chromedp.Navigate(forged))
	}
	b.at(consolePage, "Pause…", chromedp.Navigate(callback))
	b.at(gatePage, "You are signed out", signOut)
	b.at(gatePage, "was used already", chromedp.Navigate(callback))

	for _, elsewhere := range []string{b.provider.issuer, "//localhost", `/\localhost`, "@localhost", "/../..//localhost", "javascript:alert(1)"} {
		toProvider("/auth/sign-in?return=" + url.QueryEscape(elsewhere))
		if at := b.at(consolePage, "Sign out", goOn); !strings.HasPrefix(at, b.home+"/") {
			t.Errorf("the return address %s led to %s", elsewhere, at)
		}
	}
}

// visit is a client with cookies.
type visit struct {
	*company
	client *http.Client
}

func newVisit(c *company) visit {
	jar, _ := cookiejar.New(nil)
	return visit{c, &http.Client{Jar: jar}}
}

func (v visit) want(method, address string, status int, shows string) string {
	v.t.Helper()
	request, _ := http.NewRequest(method, address, strings.NewReader(map[string]string{http.MethodPost: "reason=why"}[method]))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	answer, err := v.client.Do(request)
	v.Must(err)
	defer func() { _ = answer.Body.Close() }()
	body, _ := io.ReadAll(answer.Body)
	page := html.UnescapeString(string(body))
	if answer.StatusCode != status || !strings.Contains(page, shows) {
		v.t.Fatalf("%s %s answered %d, want %d and %q:\n%s", method, address, answer.StatusCode, status, shows, page)
	}
	return page
}

func (v visit) get(path string, status int, shows string) {
	v.t.Helper()
	v.want(http.MethodGet, v.home+path, status, shows)
}

func (v visit) toCallback(path string) string {
	v.t.Helper()
	page := v.want(http.MethodGet, v.home+path, http.StatusOK, "Identity provider")
	return regexp.MustCompile(`href="([^"]+)"`).FindStringSubmatch(page)[1]
}

func (v visit) signIn(status int, shows string) visit {
	v.t.Helper()
	v.want(http.MethodGet, v.toCallback("/auth/sign-in"), status, shows)
	return v
}

func TestSingleSignOn_TheRoleComesFromTheSettingsOnEachRequest(t *testing.T) {
	t.Parallel()
	c := openCompany(t)
	olga := newVisit(c).signIn(http.StatusOK, "operator")
	c.provider.issue(claiming("email", "vic@example.com"))
	vic := newVisit(c).signIn(http.StatusOK, "viewer")
	vic.get("/pause", http.StatusForbidden, "ask olga@example.com or someone in the group On call")
	olga.want(http.MethodPost, c.home+"/pause", http.StatusOK, "By <b>olga@example.com</b>")
	newVisit(c).want(http.MethodPost, c.home+"/resume", http.StatusUnauthorized, "Nothing was done")

	c.restart(func(cfg *Config) {
		cfg.SingleSignOn.Operators, cfg.SingleSignOn.Viewers = nil, admitting("olga@example.com")
	})
	olga.get("/resume", http.StatusForbidden, "signed in as a viewer")
	vic.get("/", http.StatusForbidden, "not open to you")

	for _, change := range []func(*Config){
		func(cfg *Config) { cfg.SingleSignOn.APIKey += "2" }, func(cfg *Config) { cfg.SingleSignOn.ClientSecret += "2" },
	} {
		c.restart(change)
		olga.get("/", http.StatusOK, "Identity provider")
	}

	c.restart(func(cfg *Config) { cfg.Users = users })
	newVisit(c).get("/tasks", http.StatusUnauthorized, "/console/auth/sign-in?return=%2Ftasks")
	olga.get("/", http.StatusOK, "Sign out")
	newVisit(c).want(http.MethodGet, strings.Replace(c.home, "//", "//vic:the-viewer-password@", 1), http.StatusOK, "<b>vic</b>")

	c.provider.Close()
	c.Redis().Kill()
	c.restart(func(*Config) {})
	olga.get("/report", http.StatusOK, "olga@example.com")
	newVisit(c).get("/", http.StatusServiceUnavailable, "cannot be reached")
}

func TestSingleSignOn_Cookies(t *testing.T) {
	t.Parallel()
	s := newSignOn(&console{base: "/ops"}, &SingleSignOn{}, &url.URL{Scheme: "https"})
	if got := s.cookie(sessionCookie, "x", sessionLasts).String(); got != "stripe_provider_session=x; Path=/ops; Max-Age=28800; HttpOnly; Secure; SameSite=Lax" {
		t.Error(got)
	}
}

func TestSingleSignOn_WhoIsAdmitted(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		entry, issuer, token string
		admitted             bool
	}{
		{"Kim@Example.com", "", `{"email":"kIM@example.COM","email_verified":true}`, true},
		{"kim@example.com", "", `{"email":"kim@example.com","email_verified":"true"}`, true},
		{"kim@example.com", "", `{"email":"kim@example.com","email_verified":false}`, false},
		{"kim@example.com", "", `{"email":"kim@example.com","sub":"kim@example.com"}`, false},
		{"kim@example.com", "", `{"email":"\u212aim@example.com","email_verified":true}`, false},
		{"@example.com", "", `{"email":"kim@example.com","email_verified":true}`, true},
		{"@example.com", "", `{"email":"kim@example.com"}`, false},
		{"@example.com", "", `{"email":"kim@example.com@evil.example","email_verified":true}`, false},
		{"@example.com", "", `{"email":"kim@not.example.com","email_verified":true}`, false},
		{"@example.com", googleIssuer, `{"email":"kim@example.com","email_verified":true}`, false},
		{"@example.com", googleIssuer, `{"email":"kim@example.com","email_verified":true,"hd":"other.example"}`, false},
		{"@example.com", googleIssuer, `{"email":"kim@example.com","email_verified":true,"hd":"example.com"}`, true},
		{"kim@gmail.com", googleIssuer, `{"email":"kim@gmail.com","email_verified":true}`, true},
		{"Group: On call", "", `{"sub":"1","groups":[{"id":1},"staff","On call"]}`, true},
		{"group:On call", "", `{"sub":"1","groups":"On call"}`, true},
		{"group:On call", "", `{"sub":"1","groups":["on call"],"email_verified":[]}`, false},
	} {
		var c claims
		if err := json.Unmarshal([]byte(tc.token), &c); err != nil {
			t.Fatal(err)
		}
		sso := &SingleSignOn{Issuer: tc.issuer, Viewers: admitting(tc.entry)}
		if who := sso.sessionFrom(c); who.among(sso.Viewers) != tc.admitted || len(who.Groups) > 1 {
			t.Errorf("%s with %s gives %+v", tc.entry, tc.token, who)
		}
	}
	for _, entry := range []string{"", "@", "kim", "example.com", "*@example.com", "group:", "a@b.example c@d.example"} {
		if _, ok := ParseAdmitted(entry); ok {
			t.Errorf("%q was accepted", entry)
		}
	}
}

func TestViewsAreLoggedWithoutWhatWasTyped(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	s := openSite(t, shoptest.Open(t), nil)
	s.handler = New(Config{Users: users}, servicesOf(s.Shop, slog.New(slog.NewTextHandler(&log, nil))))
	s.Refund("k1", s.Charge(stripesim.Charge{Customer: s.Sim.AddCustomer(stripesim.Customer{Email: "ann@example.com"})}), 100)
	s.get("/search?q=ann@example.com", http.StatusOK, "ann@example.com")
	s.get("/operations/k1", http.StatusOK)
	s.get("/operations/ann@example.com", http.StatusNotFound)
	s.get("/operations", http.StatusOK)
	s.get("/report?month=2026-01&note=ann@example.com", http.StatusOK)
	s.get("/report.csv?month=2026-01", http.StatusOK)
	for _, line := range []string{
		"page=search by=olga keys=[k1]", "page=operation by=olga key=k1", "page=operations by=olga",
		"page=report by=olga since=2026-01-01", "page=report.csv by=olga since=2026-01-01",
	} {
		if !strings.Contains(log.String(), line) || strings.Contains(log.String(), "ann") {
			t.Errorf("want %q, and no address, in:\n%s", line, &log)
		}
	}
}
