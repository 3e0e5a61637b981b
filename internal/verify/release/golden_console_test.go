package release_test

import (
	"encoding/base64"
	"net/http"
	"strings"
)

const (
	consoleOperator = "ann:0123456789abcdef"
	consoleViewer   = "bob:fedcba9876543210"
)

// visit asks the console for a page, or posts a form, as a user or as nobody.
func (r *replica) visit(user, method, path, form string) answer {
	r.t.Helper()
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	if user != "" {
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user)))
	}
	return r.send(method, "http://"+r.consoleAddr+path, header, form)
}

// addConsole records each route's status, but nothing of a page's HTML.
func (g goldenLists) addConsole(r *replica) {
	eventually(r.t, "the console logs its address", func() bool { r.readAddresses(); return r.consoleAddr != "" })
	g.add("routes", "console GET / unsigned %d", r.visit("", http.MethodGet, "/", "").status)
	for _, path := range []string{"/", "/search?q=refunded", "/operations", "/operations?state=sent", "/operations/refunded", "/report", "/report.csv"} {
		g.add("routes", "console GET %s as a viewer %d", path, r.visit(consoleViewer, http.MethodGet, path, "").status)
	}
	g.addColumns("console /report.csv", r.visit(consoleViewer, http.MethodGet, "/report.csv", "").body)

	for _, action := range []string{"/pause reason", "/resume reason", "/operations/refunded/note text", "/operations/in-doubt/resolve reason"} {
		path, field, _ := strings.Cut(action, " ")
		form := field + "=Checked"
		g.add("routes", "console GET %s as an operator %d", path, r.visit(consoleOperator, http.MethodGet, path, "").status)
		g.add("routes", "console POST %s as a viewer %d", path, r.visit(consoleViewer, http.MethodPost, path, form).status)
		g.add("routes", "console POST %s as an operator %d", path, r.visit(consoleOperator, http.MethodPost, path, form).status)
	}
}
