package main

import (
	"net/netip"
	"regexp"
	"strings"

	"github.com/nyaruka/phonenumbers"

	"stripe-provider/contract"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

var (
	metadataKey = regexp.MustCompile(`^[^\[\]\\"\p{C}]{1,40}$`)
	booleanWord = regexp.MustCompile(`(?i)^(true|yes|on|1|false|no|off|0)$`)
)

func (s *settings) mapping() mapping.Options {
	byEmail := strings.EqualFold(strings.ReplaceAll(s.GuestCharges.value, "-", "_"), "by_email")
	guests := byEmail || s.guestsAlone()
	o := mapping.Options{
		OrderRefKeys:          s.OrderRefKeys.list(),
		AttributeKeys:         s.attributeKeys(),
		OrderRefInvoiceNumber: s.boolean(s.OrderRefInvoiceNumber),
		OrderRefSources:       s.orderRefSources(),
		ProductTypeKey:        s.ProductTypeKey.value,
		PhoneRegion:           strings.ToUpper(s.PhoneRegion.value),
		GuestCharges:          guests,
		GuestsByEmail:         byEmail,
		ReleaseSchedules:      s.choice(s.ScheduledSubscriptions, "refuse", "release") == "release",
		MeteredCancel:         mapping.MeteredCancel(s.choice(s.MeteredCancel, "refuse", "invoice", "forgive")),
		OpenInvoices:          mapping.OpenInvoices(s.choice(s.OpenInvoices, "refuse", "void", "keep")),
		CreditNotes:           s.boolean(s.CreditNotes),
		ConnectRefunds:        mapping.ConnectRefunds(s.choice(s.ConnectRefunds, "refuse", "reverse_transfer", "reverse_transfer_and_fee", "platform_pays")),
	}
	// Search takes ten clauses.
	s.require(len(o.OrderRefKeys) >= 1 && len(o.OrderRefKeys) <= 10, s.OrderRefKeys, "must name 1 to 10 keys", "Name the metadata keys that hold an order reference.")
	for _, key := range o.OrderRefKeys {
		s.require(metadataKey.MatchString(key), s.OrderRefKeys, "names a key that Stripe cannot hold or search", `Use up to 40 characters, without [ ] " or \.`)
	}
	if o.ProductTypeKey != "" {
		s.require(metadataKey.MatchString(o.ProductTypeKey) && !strings.Contains(o.ProductTypeKey, ","), s.ProductTypeKey,
			"is not one key that Stripe can hold", `Name one metadata key of up to 40 characters, without [ ] " or \.`)
	}
	s.require(o.PhoneRegion == "" || phonenumbers.GetCountryCodeForRegion(o.PhoneRegion) != 0, s.PhoneRegion,
		"is not a known region", "Use a two-letter ISO 3166 code, such as US, GB or DE.")
	return o
}

func (s *settings) orderRefSources() (sources []mapping.OrderSource) {
	v := s.OrderRefSources
	v.value = strings.ReplaceAll(v.value, " ", ",")
	for _, name := range v.list() {
		v.value = name
		source := s.choice(v, string(mapping.FromCheckout), string(mapping.FromClientReferenceID), string(mapping.FromReceiptNumber))
		sources = append(sources, mapping.OrderSource(source))
	}
	return sources
}

// customerFacts is off without a URL.
func (s *settings) customerFacts() stripeadapter.FactsEndpoint {
	v, token := s.CustomerFactsURL, s.secret(s.CustomerFactsToken)
	u := s.httpURL(v, "https://app.example.com/chargeless-facts")
	s.require(!strings.ContainsFunc(token.value, func(r rune) bool { return r <= ' ' || r > '~' }), token,
		"has a space or an invisible character inside", "Give the token alone, without the word Bearer.")
	s.warnIf(v.value == "" && token.value != "", token, "is set, but CUSTOMER_FACTS_URL is not", "Set both, or neither.")
	if u != nil {
		s.require(!s.live() || u.Scheme == "https" || isLoopback(u.Hostname()), v, "is plain http beside a live Stripe key", "Use https, or a loopback address.")
		s.require(u.User == nil, v, "holds a user or a password", "Put the secret in CUSTOMER_FACTS_TOKEN.")
		s.warnIf(token.value == "", token, "is not set, so CUSTOMER_FACTS_URL cannot tell who is asking", "Give both sides a long random token.")
	}
	return stripeadapter.FactsEndpoint{URL: u, Token: token.value}
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// guestsAlone reads GUEST_CHARGES as a boolean, with advice that names its third choice.
func (s *settings) guestsAlone() bool {
	s.require(booleanWord.MatchString(s.GuestCharges.value), s.GuestCharges, "is not a known choice", "Use false, true or by_email.")
	return s.boolean(s.GuestCharges)
}

// attributeKeys writes each type as mapping wants it: "seats: Number" becomes "seats:number".
func (s *settings) attributeKeys() []string {
	keys := s.AttributeKeys.list()
	s.require(len(keys) <= contract.MaxAttributes, s.AttributeKeys, "names more keys than the contract's 20 attributes", "Keep those that the policy reads.")
	s.warnIf(len(keys) > 16, s.AttributeKeys, "names more than 16 keys, so beside the four built-in attributes the last may be left out", "Put first those that the policy reads.")
	for i, typedKey := range keys {
		key, kind, typed := strings.Cut(typedKey, ":")
		key, kind = strings.TrimSpace(key), strings.ToLower(strings.TrimSpace(kind))
		s.require(mapping.ValidAttributeName(key), s.AttributeKeys, "names a key that cannot be an attribute", "Use a letter, then up to 39 letters, digits and _ . -")
		s.require(!mapping.NamesContactData(key), s.AttributeKeys, "names contact or card data, which the contract forbids in attributes", "Take out "+key+".")
		if typed {
			s.require(kind == "number" || kind == "boolean", s.AttributeKeys, "gives a key an unknown type", "Write "+key+":number, "+key+":boolean, or "+key+" alone for text.")
			keys[i] = key + ":" + kind
		}
	}
	return keys
}
