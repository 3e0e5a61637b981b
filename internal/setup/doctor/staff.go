package doctor

import (
	"context"
	"net/url"

	"stripe-provider/internal/ops/console"
)

// Alerts checks that there is somewhere to send alerts. It sends none.
func Alerts(webhookURL string) Finding {
	if webhookURL == "" {
		return Finding{
			Warn, "alerts", "There is nowhere to send alerts, so a stuck or reversed refund is only logged",
			"Set ALERT_WEBHOOK_URL to an incoming webhook of your team's chat room, and run `stripe-provider alerts test`.",
		}
	}
	return Finding{Note, "alerts", "Alerts are posted to ALERT_WEBHOOK_URL", "Run `stripe-provider alerts test` to see one arrive."}
}

// SingleSignOn checks that the identity provider describes itself. Only a sign-in can test the client's secret.
func SingleSignOn(ctx context.Context, sso *console.SingleSignOn, consoleURL *url.URL) Finding {
	if _, err := sso.Discover(ctx); err != nil {
		return Finding{Warn, "console", "Nobody can sign in through the identity provider: " + err.Error(), "Check CONSOLE_OIDC_ISSUER, to the last slash, and that this machine can reach it."}
	}
	return Finding{Note, "console", "The identity provider answers", "Register this redirect address with it: " + console.CallbackURL(consoleURL)}
}
