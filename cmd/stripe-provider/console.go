package main

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"stripe-provider/internal/ops/console"
	"stripe-provider/internal/ops/lookup"
)

// minPassword is long enough that slowing wrong guesses is all the protection it needs.
const minPassword = 16

func (s *settings) console() console.Config {
	cfg := console.Config{Path: s.consolePath(), URL: s.consoleURL()}
	if cfg.Path == "" {
		cfg.Addr = s.address(s.ConsoleAddr)
	}
	cfg.Users = s.addUsers(s.addUsers(nil, s.ConsoleOperators, true), s.ConsoleViewers, false)
	cfg.SingleSignOn = s.singleSignOn(cfg.URL)
	s.warnIf(cfg.URL != nil && cfg.URL.Scheme == "http" && !isLoopback(cfg.URL.Hostname()),
		s.ConsoleURL, "is plain http, so passwords and cookies would cross the network unencrypted", "Serve the console behind TLS.")
	s.warnIf(cfg.Path != "" && !cfg.On(), s.ConsolePath, "is set, but nobody may sign in, so the console is off", "Set CONSOLE_OPERATORS, or single sign-on.")
	return cfg
}

var plainPath = regexp.MustCompile(`^(/[\w~-][\w.~-]*)+$`)

// consolePath starts with a slash, and does not end with one.
func (s *settings) consolePath() string {
	v := s.ConsolePath
	if v.value == "" {
		return ""
	}
	const fix = "Use a path of its own, such as /console."
	path := "/" + strings.Trim(v.value, "/")
	first, _, _ := strings.Cut(path[1:], "/")
	s.require(!slices.Contains([]string{"", "v1", "webhooks", "healthz", "readyz"}, first), v, "would hide the contract's routes", fix)
	s.require(plainPath.MatchString(path), v, "is not a plain path", fix)
	if public := s.publicURL(); s.StripeAPIKey.value != "" && s.live() {
		s.require(public != nil && public.Scheme == "https", v, "needs an https PUBLIC_URL beside a live Stripe key", "Set PUBLIC_URL to the address behind your TLS proxy.")
	}
	return path
}

// singleSignOn is nil if none of its settings is given.
func (s *settings) singleSignOn(consoleURL *url.URL) *console.SingleSignOn {
	secret := s.secret(s.OIDCClientSecret)
	if s.OIDCIssuer.value+s.OIDCClientID.value+secret.value+s.OIDCViewers.value+s.OIDCOperators.value == "" {
		return nil
	}
	for _, v := range []variable{s.OIDCIssuer, s.OIDCClientID, secret} {
		s.require(v.value != "", v, "is not set, and single sign-on needs it", "Take it from the application that you registered with your identity provider.")
	}
	if issuer := s.httpURL(s.OIDCIssuer, "https://accounts.google.com"); issuer != nil {
		s.require(!s.live() || issuer.Scheme == "https", s.OIDCIssuer, "is plain http beside a live Stripe key", "Use https.")
		s.require(!strings.Contains(issuer.Path, "/.well-known/"), s.OIDCIssuer, "is the address of the provider's document", "Leave off /.well-known/openid-configuration.")
	}
	s.require(consoleURL != nil, s.ConsoleURL, "is not set, and single sign-on needs the console's public address", "Set it, or both CONSOLE_PATH and PUBLIC_URL.")
	sso := &console.SingleSignOn{
		Issuer: s.OIDCIssuer.value, ClientID: s.OIDCClientID.value, ClientSecret: secret.value, APIKey: s.StripeAPIKey.value,
		Viewers: s.admitted(s.OIDCViewers), Operators: s.admitted(s.OIDCOperators),
	}
	s.require(len(sso.Viewers)+len(sso.Operators) > 0, s.OIDCOperators, "and CONSOLE_OIDC_VIEWERS name nobody", "List who may sign in, in one or both.")
	return sso
}

func (s *settings) admitted(v variable) (all []console.Admitted) {
	for i, entry := range v.list() {
		admitted, ok := console.ParseAdmitted(entry)
		s.require(ok, v, fmt.Sprintf("has an entry that cannot be read (entry %d)", i+1), "Write ann@example.com, @example.com or group:NAME, with commas between.")
		all = append(all, admitted)
	}
	return all
}

// addUsers names an entry only by its place: a misplaced comma or colon can make
// a password look like a name.
func (s *settings) addUsers(users []console.User, v variable, operator bool) []console.User {
	entries := s.secret(v).list()
	s.require(len(entries) > 0 || v.value == "", v, "holds only commas", "Give a name:password, or unset it.")
	for i, entry := range entries {
		name, password, found := strings.Cut(entry, ":")
		u := console.User{Name: strings.TrimSpace(name), Password: strings.TrimSpace(password), Operator: operator}
		place := fmt.Sprintf(" (entry %d)", i+1)
		s.require(found && u.Name != "", v, "has an entry that is not name:password"+place, "Separate entries with commas. A password cannot hold one.")
		s.require(utf8.RuneCountInString(u.Password) >= minPassword, v,
			fmt.Sprintf("has a password of fewer than %d characters%s", minPassword, place), "Make one with: openssl rand -hex 16")
		s.require(!slices.ContainsFunc(users, func(other console.User) bool { return other.Name == u.Name }), v,
			"repeats a name"+place, "List each person once, as a viewer or as an operator.")
		users = append(users, u)
	}
	return users
}

// consoleURL is nil if it is unset or wrong.
func (s *settings) consoleURL() *url.URL {
	if path := s.consolePath(); path != "" && s.ConsoleURL.value == "" && s.publicURL() != nil {
		return s.publicURL().ResolveReference(&url.URL{Path: strings.TrimRight(s.publicURL().Path, "/") + path})
	}
	u := s.httpURL(s.ConsoleURL, "https://console.example.com, with any path")
	if u == nil || !s.require(u.User == nil && u.RawQuery == "" && u.Fragment == "", s.ConsoleURL,
		"has more than a host and a path", "Use the address of the console's first page, without a name or password.") {
		return nil
	}
	return u
}

func (s *settings) dashboard() lookup.Dashboard {
	return lookup.Dashboard{Live: s.live(), Account: s.connectedAccount()}
}
