package console

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Admitted is an entry of the lists of who may sign in. Exactly one field is set.
type Admitted struct{ email, domain, group string }

var emailOrDomain = regexp.MustCompile(`^([^@\s<>;*]*)@([^@\s<>;*]+)$`)

// ParseAdmitted reads an email, @domain or group:NAME.
func ParseAdmitted(entry string) (Admitted, bool) {
	if kind, name, found := strings.Cut(entry, ":"); found && strings.EqualFold(kind, "group") {
		name = strings.TrimSpace(name)
		return Admitted{group: name}, name != ""
	}
	switch parts := emailOrDomain.FindStringSubmatch(lowerASCII(entry)); {
	case parts == nil:
		return Admitted{}, false
	case parts[1] == "":
		return Admitted{domain: parts[2]}, true
	default:
		return Admitted{email: parts[0]}, true
	}
}

// lowerASCII leaves other letters alone, or a Kelvin sign in an address would pass for a k.
func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if r <= unicode.MaxASCII {
			return unicode.ToLower(r)
		}
		return r
	}, s)
}

// String is for telling a viewer whom to ask.
func (a Admitted) String() string {
	switch {
	case a.group != "":
		return "someone in the group " + a.group
	case a.domain != "":
		return "someone at " + a.domain
	default:
		return a.email
	}
}

// session is what the identity provider vouched for. It has no role, which is looked up on each request.
type session struct {
	// Email and Domain are empty unless they count, and Subject unless there is no Email.
	Email   string   `json:"email,omitempty"`
	Domain  string   `json:"domain,omitempty"`
	Subject string   `json:"sub,omitempty"`
	Groups  []string `json:"groups,omitempty"` // only those that the settings list
	Ends    int64    `json:"ends"`
}

func (s session) name() string { return cmp.Or(s.Email, s.Subject) }

func (s session) among(list []Admitted) bool {
	return slices.ContainsFunc(list, func(a Admitted) bool {
		return a.email != "" && a.email == s.Email || a.domain != "" && a.domain == s.Domain || a.group != "" && slices.Contains(s.Groups, a.group)
	})
}

// claims are those of an ID token. Some providers give the flag as text, or one group without a list.
type claims struct {
	Subject       string `json:"sub"`
	Email         string `json:"email"`
	EmailVerified any    `json:"email_verified"`
	HostedDomain  string `json:"hd"`
	Groups        any    `json:"groups"`
}

const googleIssuer = "https://accounts.google.com"

func (sso *SingleSignOn) sessionFrom(c claims) (s session) {
	if at := strings.LastIndexByte(c.Email, '@'); at > 0 && (c.EmailVerified == true || c.EmailVerified == "true") {
		s.Email, s.Domain = lowerASCII(c.Email), lowerASCII(c.Email[at+1:])
	} else {
		s.Subject = c.Subject
	}
	// Anyone who once had an address can keep a private Google account under it.
	if sso.Issuer == googleIssuer && lowerASCII(c.HostedDomain) != s.Domain {
		s.Domain = ""
	}
	groups, _ := c.Groups.([]any)
	for _, a := range slices.Concat(sso.Viewers, sso.Operators) {
		if a.group != "" && slices.ContainsFunc(append(groups, c.Groups), func(group any) bool { name, _ := group.(string); return name == a.group }) {
			s.Groups = append(s.Groups, a.group)
		}
	}
	return s
}
