package main

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"stripe-provider/internal/ops/console"
	"stripe-provider/internal/ops/lookup"
)

// minPassword is long enough that slowing wrong guesses is all the protection it needs.
const minPassword = 16

func (s *settings) console() console.Config {
	cfg := console.Config{Addr: s.address(s.ConsoleAddr), URL: s.consoleURL()}
	cfg.Users = s.addUsers(s.addUsers(nil, s.ConsoleOperators, true), s.ConsoleViewers, false)
	s.warnIf(cfg.URL != nil && cfg.URL.Scheme == "http" && !slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, cfg.URL.Hostname()),
		s.ConsoleURL, "is plain http, so passwords would cross the network unencrypted", "Serve the console behind TLS.")
	return cfg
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
