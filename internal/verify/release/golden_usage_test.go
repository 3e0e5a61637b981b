package release_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	helpCommand = regexp.MustCompile(`(?m)^  (\S+)`)
	helpFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--\S+)( \w+)?  .*?( \(default (?:\d+|"[^"]*"|true)\))?$`)
	settingRow  = regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (?:`(.*?)` )?\\| (†)?")
)

// addCommands reads the --help of a command and of its subcommands.
func (g goldenLists) addCommands(m *merchant, b build, command string) {
	help := m.mustCommand(b, command+" --help")
	section := func(title string) string {
		_, text, _ := strings.Cut(help, "\n"+title+":\n")
		text, _, _ = strings.Cut(text, "\n\n")
		return text
	}
	g.add("commands", "stripe-provider%s", command)
	for _, flag := range helpFlag.FindAllStringSubmatch(section("Flags")+"\n"+section("Global Flags"), -1) {
		short, long, kind, byDefault := flag[1], flag[2], flag[3], flag[4]
		if long == "--help" {
			continue
		}
		g.add("commands", "stripe-provider%s %s%s%s", command, long, kind, byDefault)
		if short != "" {
			g.add("commands", "stripe-provider%s %s", command, short)
		}
	}
	for _, child := range helpCommand.FindAllStringSubmatch(section("Available Commands"), -1) {
		g.addCommands(m, b, command+" "+child[1])
	}
}

// releasedValues has every choice that the manual shows, and an example of each format.
var releasedValues = map[string][]string{
	"ATTRIBUTE_KEYS":           {"tier,plan.name", "credits_used:number,vip:boolean"},
	"CONSOLE_URL":              {"https://refunds.example.com", "https://example.com/refunds"},
	"CREDIT_NOTES":             {"true", "false"},
	"EVENTS_REDACT":            {"true", "false"},
	"OPEN_INVOICES":            {"refuse", "void", "keep"},
	"ORDER_REF_INVOICE_NUMBER": {"true", "false"},
	"CONNECT_REFUNDS":          {"refuse", "reverse_transfer", "reverse_transfer_and_fee", "platform_pays"},
	"CURRENCIES":               {"usd,EUR"},
	"EVENTS_MAX_BYTES":         {"2000000", "1GiB"},
	"EVENTS_RETENTION":         {"7d"},
	"GUEST_CHARGES":            {"true", "false", "by_email"},
	"LOG_FORMAT":               {"json", "text"},
	"LOG_LEVEL":                {"debug", "info", "warn", "error"},
	"METERED_CANCEL":           {"refuse", "invoice", "forgive"},
	"ORDER_REF_KEYS":           {"order_id,Order No"},
	"PAUSED":                   {"true", "false"},
	"PAYMENT_ATTEMPTS":         {"true", "false"},
	"PHONE_REGION":             {"us"},
	"REDIS_MODE":               {"standalone", "sentinel", "cluster"},
	"REFUND_DAILY_LIMIT":       {"USD:500000,eur:400000"},
	"RETENTION":                {"720h", "3650d"},
	"SCHEDULED_SUBSCRIPTIONS":  {"refuse", "release"},
	"SEND_WINDOW":              {"1s", "12h"},
	"STRIPE_RATE_LIMIT":        {"0", "100"},
}

// addSettings takes names and defaults from the build's manual, which another
// test holds to the code. It asks doctor what the binary reads and accepts.
func (g goldenLists) addSettings(m *merchant, b build) {
	page, err := os.ReadFile(filepath.Join(b.source, "docs/settings.md"))
	must(m.t, err)
	// doctor warns of a comment in any setting that it reads.
	const commented = "x # why"
	file := filepath.Join(m.t.TempDir(), "secret")
	must(m.t, os.WriteFile(file, []byte(commented), 0o600))
	seesComment := func(f finding) bool { return strings.Contains(f.Message, "comment") }
	for _, row := range settingRow.FindAllStringSubmatch(string(page), -1) {
		name, byDefault, secret := row[1], row[2], row[3] != ""
		g.add("settings", "%s defaults to %s", name, cmp.Or(byDefault, "unset"))
		if slices.ContainsFunc(m.findingsAbout(b, name, commented), seesComment) {
			g.add("settings", "%s is read", name)
		}
		if secret && slices.ContainsFunc(m.findingsAbout(b, name, "", name+"_FILE="+file), seesComment) {
			g.add("settings", "%s_FILE is read", name)
		}
	}

	fails := func(f finding) bool { return strings.EqualFold(f.Level, "fail") }
	for name, values := range releasedValues {
		for _, value := range values {
			if !slices.ContainsFunc(m.findingsAbout(b, name, value), fails) {
				g.add("settings", "%s accepts %s", name, value)
			}
		}
	}
}

type finding struct{ Level, Message string }

// findingsAbout returns what doctor says of one setting with this value.
func (m *merchant) findingsAbout(b build, name, value string, others ...string) []finding {
	m.t.Helper()
	// Without a valid secret, doctor stops after the settings.
	out := m.command(b, "doctor --json", append(others, "SIGNING_SECRET=", name+"="+value)...)
	var report struct{ Findings []finding }
	must(m.t, json.Unmarshal([]byte(out.stdout), &report))
	return slices.DeleteFunc(report.Findings, func(f finding) bool { return !strings.HasPrefix(f.Message, name+" ") })
}
