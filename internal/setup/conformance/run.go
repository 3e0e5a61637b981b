// Package conformance checks a merchant-provider/v1 server from the outside,
// with nothing but its URL and its signing secret.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
)

// Config says what to check. Rules whose fixture is empty are skipped.
type Config struct {
	Client caller.Client

	Customer     string // a customer_ref
	Transaction  string // a refundable charge of that customer
	Subscription string // a running subscription of that customer

	// Sandbox really refunds the transaction and cancels the subscription.
	// It needs an srmps_ secret.
	Sandbox bool

	// SchemaDir holds Chargeless's own JSON Schemas, if the merchant has them.
	SchemaDir string

	// Sleep waits between attempts and between polls; nil waits for real.
	Sleep func(ctx context.Context, d time.Duration) error
}

func (c Config) validate(ctx context.Context) error {
	switch {
	case c.Client.Secret == "":
		return errors.New("the signing secret is empty")
	case c.Sandbox && !strings.HasPrefix(c.Client.Secret, "srmps_"):
		return errors.New("--sandbox refunds and cancels for real, so it needs a sandbox signing secret (srmps_…)")
	}
	for _, f := range []struct{ flag, ref string }{
		{"--customer", c.Customer}, {"--transaction", c.Transaction}, {"--subscription", c.Subscription},
	} {
		if f.ref != "" && !contract.ValidRef(f.ref) {
			return fmt.Errorf("%s must be 1 to 128 letters, digits, '.', '_', ':' or '-', with no run of 13 digits", f.flag)
		}
	}
	_, err := c.Client.Sign(ctx, describe().Request)
	return err
}

// run is what the rules have found so far.
type run struct {
	Config
	schemas  schemaSet
	verdicts map[string]Verdict
	answers  []answer // every one, for the last rules of a run

	description contract.Description
	customer    customer
	transaction transaction

	refunded, overRefund, canceled sent
}

// Run tries every rule in order, and passes each line to each, which may be
// nil, as soon as it is known. A server that breaks rules, or cannot be
// reached, is in the Report. An error means that cfg is unusable and nothing
// was sent, or that ctx ended and the Report is partial.
func Run(ctx context.Context, cfg Config, each func(Line)) (Report, error) {
	if err := cfg.validate(ctx); err != nil {
		return Report{}, err
	}
	r := &run{Config: cfg, verdicts: map[string]Verdict{}}
	if r.Sleep == nil {
		r.Sleep = sleep
	}
	if r.Client.Now == nil {
		r.Client.Now = time.Now
	}
	if cfg.SchemaDir != "" {
		var err error
		if r.schemas, err = loadSchemas(cfg.SchemaDir); err != nil {
			return Report{}, fmt.Errorf("--schemas %s: %w", cfg.SchemaDir, err)
		}
	}

	var report Report
	for _, rule := range rules {
		err := r.try(ctx, rule)
		if ctx.Err() != nil {
			return report, ctx.Err()
		}
		line := Line{Rule: rule.name, Verdict: verdictOf(err), Expects: rule.expects}
		if err != nil {
			line.Detail = r.detail(err)
		}
		r.verdicts[rule.name] = line.Verdict
		report.add(line)
		if each != nil {
			each(line)
		}
	}
	return report, nil
}

func (r *run) try(ctx context.Context, rule rule) error {
	// Without a working describe, a 401 or a 404 would prove nothing.
	if r.verdicts["describe"] == Fail {
		return skipf("needs describe to pass")
	}
	for _, need := range rule.needs {
		if err := need(r); err != nil {
			return err
		}
	}
	return rule.check(r, ctx)
}

// detail makes err fit to print and to share: it can hold a server's text, and
// a server can echo its credentials.
func (r *run) detail(err error) string {
	const maxDetail = 800
	s := err.Error()
	for _, secret := range []string{r.Client.Secret, r.Client.Bearer} {
		if secret != "" {
			s = strings.ReplaceAll(s, secret, "[secret]")
		}
	}
	return printable(fmt.Sprintf("%.*s", maxDetail, s))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
