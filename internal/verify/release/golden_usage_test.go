package release_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

var (
	helpCommand = regexp.MustCompile(`(?m)^  (\S+)`)
	helpFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--\S+)( \w+)?  .*?( \(default (?:\d+|"[^"]*"|true)\))?$`)
	settingTag  = regexp.MustCompile("`[^`\n]*envconfig:[^`\n]*`")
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

// releasedValues has every released choice, and an example of each format.
var releasedValues = map[string][]string{
	"ATTRIBUTE_KEYS":          {"tier,plan.name"},
	"CONNECT_REFUNDS":         {"refuse", "reverse_transfer", "reverse_transfer_and_fee", "platform_pays"},
	"CURRENCIES":              {"usd,EUR"},
	"EVENTS_MAX_BYTES":        {"2000000", "1GiB"},
	"EVENTS_RETENTION":        {"7d"},
	"GUEST_CHARGES":           {"true", "yes", "on", "1", "false", "no", "off", "0"},
	"LOG_FORMAT":              {"json", "text"},
	"LOG_LEVEL":               {"debug", "info", "warn", "warning", "error"},
	"METERED_CANCEL":          {"refuse", "invoice", "forgive"},
	"ORDER_REF_KEYS":          {"order_id,Order No"},
	"PAUSED":                  {"true", "false"},
	"PAYMENT_ATTEMPTS":        {"true", "false"},
	"PHONE_REGION":            {"us"},
	"REDIS_MODE":              {"standalone", "sentinel", "cluster"},
	"REFUND_DAILY_LIMIT":      {"USD:500000,eur:400000"},
	"RETENTION":               {"720h", "3650d"},
	"SCHEDULED_SUBSCRIPTIONS": {"refuse", "release"},
	"SEND_WINDOW":             {"1s", "12h"},
	"STRIPE_RATE_LIMIT":       {"0", "100"},
}

// addSettings takes names and defaults from envconfig's tags, and asks doctor
// whether it accepts each released value.
func (g goldenLists) addSettings(m *merchant, b build) {
	files, err := filepath.Glob(filepath.Join(b.source, "cmd/stripe-provider/*.go"))
	must(m.t, err)
	for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		source, err := os.ReadFile(file)
		must(m.t, err)
		for _, quoted := range settingTag.FindAllString(string(source), -1) {
			tag := reflect.StructTag(strings.Trim(quoted, "`"))
			g.add("settings", "%s defaults to %s", tag.Get("envconfig"), cmp.Or(tag.Get("default"), "unset"))
		}
	}

	type finding struct{ Level, Message string }
	for name, values := range releasedValues {
		for _, value := range values {
			var report struct{ Findings []finding }
			// Without a secret, doctor stops after the settings.
			out := m.command(b, "doctor --json", "SIGNING_SECRET=", name+"="+value)
			must(m.t, json.Unmarshal([]byte(out.stdout), &report))
			rejects := func(f finding) bool { return strings.EqualFold(f.Level, "fail") && strings.HasPrefix(f.Message, name) }
			if !slices.ContainsFunc(report.Findings, rejects) {
				g.add("settings", "%s accepts %s", name, value)
			}
		}
	}
}
