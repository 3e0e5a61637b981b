package lookup

import (
	"net/url"
	"strings"

	"stripe-provider/contract"
)

// Dashboard makes links into one account of Stripe's Dashboard.
type Dashboard struct {
	Live    bool
	Account string // a connected account, if any
}

// Link is a page of Stripe's Dashboard.
type Link struct {
	Label string `json:"label"`
	URL   string `json:"url"`
}

var dashboardPages = map[string]struct{ label, path string }{
	"ch":  {"Payment", "payments"},
	"py":  {"Payment", "payments"},
	"pi":  {"Payment", "payments"},
	"sub": {"Subscription", "subscriptions"},
	"cus": {"Customer", "customers"},
	"in":  {"Invoice", "invoices"},
	"req": {"Request log", "logs"},
}

// Link returns the page of a Stripe id. It is zero for an id that has none.
func (d Dashboard) Link(id string) Link {
	prefix, rest, _ := strings.Cut(id, "_")
	if _, known := dashboardPages[prefix]; !known || rest == "" {
		return Link{}
	}
	return d.link(prefix, id)
}

// Target returns the page of the charge or subscription that a request names,
// whatever its id looks like.
func (d Dashboard) Target(request contract.Mutation) Link {
	if request.Kind == contract.KindRefund {
		return d.link("ch", request.TargetRef)
	}
	return d.link("sub", request.TargetRef)
}

func (d Dashboard) link(prefix, id string) Link {
	page := dashboardPages[prefix]
	base := "https://dashboard.stripe.com/"
	if d.Account != "" {
		base += d.Account + "/"
	}
	if !d.Live {
		base += "test/"
	}
	return Link{page.label, base + page.path + "/" + url.PathEscape(id)}
}

func (d Dashboard) links(ids ...string) []Link {
	links := []Link{}
	for _, id := range ids {
		if link := d.Link(id); link.URL != "" {
			links = append(links, link)
		}
	}
	return links
}
