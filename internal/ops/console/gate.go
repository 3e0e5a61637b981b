package console

import (
	"net/http"
	"net/url"
)

// gate is a page for someone who is not signed in. It shows nothing of the ledger.
type gate struct {
	status             int
	Title, Text        string
	Link, Button       string
	KeepsPage, Refresh bool
}

func (g gate) write(c *console, w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if g.Refresh {
		w.Header().Set("Refresh", "0; url="+g.Link)
	}
	w.WriteHeader(g.status)
	_ = c.views["gate"].Execute(w, g) // only the connection can fail
}

// gate offers a sign-in that leads back to a path without the base.
func (s *signOn) gate(status int, title, text, back string) gate {
	return gate{status: status, Title: title, Text: text, Link: s.address("/auth/sign-in?return=" + url.QueryEscape(back)), Button: "Sign in"}
}

func (s *signOn) notAdmitted(who session) gate {
	g := s.gate(http.StatusForbidden, "This console is not open to you", "You are signed in as "+who.name()+
		". Ask whoever runs stripe-provider to list you in CONSOLE_OIDC_VIEWERS. An email counts only if your identity provider has verified it.", "/")
	g.Link, g.Button = g.Link+"&again", "Sign in as someone else"
	return g
}

func (s *signOn) askToSignIn(w http.ResponseWriter, r *http.Request, hasPasswords bool) {
	g := s.gate(http.StatusUnauthorized, "Sign in", "Sign in to stripe-provider's console with your company's account.", r.URL.RequestURI())
	switch {
	case r.Method == http.MethodPost:
		g = s.gate(http.StatusUnauthorized, "Nothing was done", "You are no longer signed in. Sign in in a new tab, then reload this one to send the form again.", "/")
		g.KeepsPage = true
	case hasPasswords:
		g.Text += " To use a password instead, reload this page."
	case r.Header.Get("Sec-Fetch-Site") == "same-origin":
		// Our own policy forbids a form, such as the search box, to be redirected to another site.
		g.Refresh = true
	default:
		http.Redirect(w, r, g.Link, http.StatusFound)
		return
	}
	g.write(s.console, w)
}
