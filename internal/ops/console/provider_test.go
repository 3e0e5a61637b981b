package console

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"
)

const clientID, clientSecret = "console", "client-hunter2"

// The provider signs with the first key, and nobody knows the second.
var signingKeys = sync.OnceValue(func() (keys [2]*rsa.PrivateKey) {
	for i := range keys {
		keys[i], _ = rsa.GenerateKey(rand.Reader, 2048)
	}
	return keys
})

// idToken is what the provider is about to sign.
type idToken struct {
	claims map[string]any
	key    *rsa.PrivateKey
	raw    string // if set, is given as it is
}

// identityProvider is an OpenID Connect provider on another site than the console. It checks the
// client's secret and PKCE, and takes a code once.
type identityProvider struct {
	*httptest.Server
	issuer string

	mu     sync.Mutex
	codes  map[string]url.Values
	change func(*idToken)
	issued string
}

func startProvider(t *testing.T, now func() time.Time) *identityProvider {
	t.Helper()
	p, mux := &identityProvider{codes: map[string]url.Values{}, change: func(*idToken) {}}, http.NewServeMux()
	answer := func(w http.ResponseWriter, body any) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body)
	}
	mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, map[string]any{
			"issuer": p.issuer, "authorization_endpoint": p.issuer + "/authorize", "token_endpoint": p.issuer + "/token", "jwks_uri": p.issuer + "/keys",
			"id_token_signing_alg_values_supported": []string{"RS256"}, "scopes_supported": []string{"openid", "email", "groups"},
		})
	})
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: signingKeys()[0].Public(), Algorithm: "RS256"}}})
	})
	mux.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		code, asked := rand.Text(), r.URL.Query()
		p.codes[code] = asked
		back := asked.Get("redirect_uri") + "?" + url.Values{"code": {code}, "state": {asked.Get("state")}}.Encode()
		fmt.Fprintf(w, `<!doctype html><h1>Identity provider</h1><a id="continue" href="%s">Continue</a>`, html.EscapeString(back))
	})
	mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		asked := p.codes[r.FormValue("code")]
		delete(p.codes, r.FormValue("code"))
		if id, secret, _ := r.BasicAuth(); id != clientID || secret != clientSecret || asked.Get("code_challenge_method") != "S256" ||
			asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
		token := idToken{key: signingKeys()[0], claims: map[string]any{
			"iss": p.issuer, "aud": clientID, "sub": "user-1", "nonce": asked.Get("nonce"), "iat": now().Unix(), "exp": now().Add(5 * time.Minute).Unix(),
			"email": "Olga@example.com", "email_verified": true,
		}}
		if p.change(&token); token.raw == "" {
			signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: token.key}, nil)
			payload, _ := json.Marshal(token.claims)
			signed, _ := signer.Sign(payload)
			token.raw, _ = signed.CompactSerialize()
		}
		p.issued = token.raw
		answer(w, map[string]string{"access_token": "unused", "token_type": "Bearer", "id_token": token.raw})
	})
	p.Server = httptest.NewUnstartedServer(mux)
	p.issuer = "http://" + strings.Replace(p.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	p.Start()
	t.Cleanup(p.Close)
	return p
}

// issue changes the tokens from now on, and returns the last one that was given.
func (p *identityProvider) issue(change func(*idToken)) (last string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.change = change
	return p.issued
}

func claiming(name string, value any) func(*idToken) {
	return func(token *idToken) { token.claims[name] = value }
}
