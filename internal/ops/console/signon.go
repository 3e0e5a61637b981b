package console

import (
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/gorilla/securecookie"
	"golang.org/x/oauth2"
)

const (
	sessionLasts, attemptLasts = 8 * time.Hour, 10 * time.Minute
	sessionCookie              = "stripe_provider_session"
	// attemptCookie is followed by the state, so that several tabs can sign in at once.
	attemptCookie = "stripe_provider_sign_in_"
	// maxReturn keeps an attempt within what a cookie can hold.
	maxReturn = 1500
)

// SingleSignOn is an OpenID Connect provider, and who may sign in through it.
type SingleSignOn struct {
	Issuer, ClientID, ClientSecret string
	// APIKey is Stripe's. Cookies are signed with a key derived from it and ClientSecret,
	// so that the provider alone cannot make one.
	APIKey             string
	Viewers, Operators []Admitted
}

var providerClient = &http.Client{Timeout: 5 * time.Second}

// Discover reads the provider's description of itself.
func (sso *SingleSignOn) Discover(ctx context.Context) (*oidc.Provider, error) {
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, providerClient), sso.Issuer)
	if err != nil {
		return nil, fmt.Errorf("%.300s", err.Error()) // it can quote a whole page
	}
	return provider, nil
}

// CallbackURL is the redirect address to register with the provider.
func CallbackURL(consoleURL *url.URL) string {
	return strings.TrimRight(consoleURL.String(), "/") + "/auth/callback"
}

// signOn is the authorisation-code flow. It keeps all its state in signed cookies, so it works on
// any replica and without Redis.
type signOn struct {
	*console
	cfg     *SingleSignOn
	url     *url.URL
	cookies *securecookie.SecureCookie
	// provider is read at the first sign-in, so that one that is down stops nothing else.
	provider atomic.Pointer[oidc.Provider]
}

// attempt is a sign-in that is under way.
type attempt struct {
	Nonce, Verifier string
	Return          string // a path without the base
	Ends            int64
}

func newSignOn(c *console, cfg *SingleSignOn, consoleURL *url.URL) *signOn {
	key, _ := hkdf.Key(sha256.New, []byte(cfg.ClientSecret), []byte(cfg.APIKey), "console cookies of "+cfg.Issuer, sha256.Size) // it fails only on a length
	return &signOn{console: c, cfg: cfg, url: consoleURL, cookies: securecookie.New(key, nil).SetSerializer(securecookie.JSONEncoder{})}
}

func (s *signOn) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /auth/sign-in", s.signIn)
	mux.HandleFunc("GET /auth/callback", s.callback)
	mux.HandleFunc("POST /auth/sign-out", func(w http.ResponseWriter, _ *http.Request) {
		http.SetCookie(w, s.cookie(sessionCookie, "", -time.Second))
		s.gate(http.StatusOK, "You are signed out", "You may still be signed in at your identity provider.", "/").write(s.console, w)
	})
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	return mux
}

// address is absolute, so that no path that a stranger has chosen can lead to another site.
func (s *signOn) address(path string) string { return strings.TrimRight(s.url.String(), "/") + path }

func (s *signOn) cookie(name, value string, lasts time.Duration) *http.Cookie {
	return &http.Cookie{ //nolint:gosec // It is Secure wherever the console is.
		Name: name, Value: value, Path: "/" + strings.TrimPrefix(s.base, "/"), MaxAge: int(lasts.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: s.url.Scheme == "https",
	}
}

func setCookie[T session | attempt](s *signOn, w http.ResponseWriter, name string, value T, lasts time.Duration) error {
	signed, err := s.cookies.Encode(name, value)
	if err == nil {
		http.SetCookie(w, s.cookie(name, signed, lasts))
	}
	return err
}

// readCookie tries each cookie of that name, since a console at a shorter path may have set one too.
func readCookie[T session | attempt](s *signOn, r *http.Request, name string) (value T) {
	for _, c := range r.CookiesNamed(name) {
		if s.cookies.Decode(name, c.Value, &value) == nil {
			break
		}
	}
	return value
}

// sessionOf may be called on a nil signOn, as may visitorOf.
func (s *signOn) sessionOf(r *http.Request) (_ session, signedIn bool) {
	if s != nil {
		if who := readCookie[session](s, r, sessionCookie); s.Finder.Now().Unix() < who.Ends {
			return who, true
		}
	}
	return session{}, false
}

func (s *signOn) visitorOf(who session) (_ visitor, admitted bool) {
	if s == nil {
		return visitor{}, false
	}
	v := visitor{Name: who.name(), Operator: who.among(s.cfg.Operators), ByCookie: true}
	return v, v.Operator || who.among(s.cfg.Viewers)
}

func (s *signOn) client(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	provider := s.provider.Load()
	if provider == nil {
		var err error
		if provider, err = s.cfg.Discover(ctx); err != nil {
			return nil, nil, err
		}
		s.provider.Store(provider)
	}
	scopes := []string{oidc.ScopeOpenID, "email"}
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	// Some providers give groups only for this scope, and others reject it.
	if provider.Claims(&offered) == nil && slices.Contains(offered.Scopes, "groups") &&
		slices.ContainsFunc(slices.Concat(s.cfg.Viewers, s.cfg.Operators), func(a Admitted) bool { return a.group != "" }) {
		scopes = append(scopes, "groups")
	}
	return provider, &oauth2.Config{
		ClientID: s.cfg.ClientID, ClientSecret: s.cfg.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: CallbackURL(s.url), Scopes: scopes,
	}, nil
}

func (s *signOn) signIn(w http.ResponseWriter, r *http.Request) {
	query, state := r.URL.Query(), rand.Text()
	a := attempt{Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Return: "/", Ends: s.Finder.Now().Add(attemptLasts).Unix()}
	to, err := url.Parse(query.Get("return"))
	if err == nil && to.Host == "" && strings.HasPrefix(to.Path, "/") && !strings.Contains(to.Path, "..") && len(to.RequestURI()) < maxReturn {
		a.Return = to.RequestURI()
	}
	_, client, err := s.client(r.Context())
	if err == nil {
		err = setCookie(s, w, attemptCookie+state, a, attemptLasts)
	}
	if err != nil {
		s.logFailure(r, err.Error())
		s.gate(http.StatusServiceUnavailable, "Signing in is not possible now", "The identity provider cannot be reached. The commands still work.", a.Return).write(s.console, w)
		return
	}
	options := []oauth2.AuthCodeOption{oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)}
	if query.Has("again") {
		options = append(options, oauth2.SetAuthURLParam("prompt", "login"))
	}
	http.Redirect(w, r, client.AuthCodeURL(state, options...), http.StatusFound)
}

func (s *signOn) callback(w http.ResponseWriter, r *http.Request) {
	name := attemptCookie + r.URL.Query().Get("state")
	a := readCookie[attempt](s, r, name)
	if s.Finder.Now().Unix() >= a.Ends {
		s.logFailure(r, "its state is unknown, used or too old")
		s.gate(http.StatusBadRequest, "You are not signed in", "This sign-in did not begin in this browser, was used already, or took over ten minutes.", "/").write(s.console, w)
		return
	}
	http.SetCookie(w, s.cookie(name, "", -time.Second))
	who, err := s.identify(r, a)
	_, admitted := s.visitorOf(who)
	if admitted {
		who.Ends = s.Finder.Now().Add(sessionLasts).Unix()
		err = setCookie(s, w, sessionCookie, who, sessionLasts)
	}
	switch {
	case err != nil:
		s.logFailure(r, err.Error())
		s.gate(http.StatusForbidden, "You are not signed in", "The identity provider did not confirm who you are. The server's log says why.", a.Return).write(s.console, w)
	case !admitted:
		s.logFailure(r, who.name()+" is on neither list")
		s.notAdmitted(who).write(s.console, w)
	default:
		s.Log.InfoContext(r.Context(), "console sign-in", "by", who.name())
		http.Redirect(w, r, s.address(a.Return), http.StatusSeeOther)
	}
}

func (s *signOn) logFailure(r *http.Request, cause string) {
	s.Log.WarnContext(r.Context(), "console: a sign-in failed", "cause", fmt.Sprintf("%.300s", cause), "remote_addr", r.RemoteAddr)
}

// identify exchanges the code, and checks the ID token that it gives.
func (s *signOn) identify(r *http.Request, a attempt) (session, error) {
	ctx, query := oidc.ClientContext(r.Context(), providerClient), r.URL.Query()
	if query.Has("error") {
		return session{}, fmt.Errorf("the provider answered %.60q", query.Get("error"))
	}
	provider, client, err := s.client(ctx)
	if err != nil {
		return session{}, err
	}
	tokens, err := client.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(a.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its body can quote the request
		return session{}, fmt.Errorf("the provider refused the code or the client's secret: %d %.60q", refusal.Response.StatusCode, refusal.ErrorCode)
	} else if err != nil {
		return session{}, err
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: s.cfg.ClientID, Now: s.Finder.Now}).Verify(ctx, raw)
	if err != nil {
		return session{}, err
	}
	if token.Nonce != a.Nonce {
		return session{}, errors.New("the ID token is that of another sign-in")
	}
	var c claims
	if err := token.Claims(&c); err != nil {
		return session{}, err
	}
	return s.cfg.sessionFrom(c), nil
}
