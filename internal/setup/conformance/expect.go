package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"

	"stripe-provider/contract"
)

func first(errs ...error) error { return cmp.Or(errs...) }

func same[T comparable](field string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is %+v, expected %+v", field, got, want)
	}
	return nil
}

// during says which of a rule's probes met err, if there is one.
func during(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// warnOnly turns a failure into a warning, where the contract page shows a
// behaviour without demanding it.
func warnOnly(err error) error {
	if verdictOf(err) == Fail {
		return warnf("%v", err)
	}
	return err
}

// worst returns the first failure, or else the first warning.
func worst(errs []error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return verdictOf(err) == Fail }); i >= 0 {
		return errs[i]
	}
	return first(errs...)
}

// fetch sends p and expects a 200 in the shape of its operation.
func fetch[T any](ctx context.Context, r *run, p probe) (T, error) {
	a, err := r.call(ctx, p)
	if err != nil {
		return *new(T), err
	}
	return decode[T](a)
}

func decode[T any](a answer) (T, error) {
	var value T
	if !a.ok() {
		return value, fmt.Errorf("%s, expected 200", a)
	}
	if err := Validate(string(a.operation), a.Body); err != nil {
		return value, during(string(a.operation), err)
	}
	err := json.Unmarshal(a.Body, &value)
	return value, during(string(a.operation), err)
}

// expectError sends p and expects one of the codes, which share a status.
func (r *run) expectError(ctx context.Context, p probe, codes ...contract.Code) error {
	a, err := r.call(ctx, p)
	if err != nil {
		return err
	}
	return a.is(codes...)
}

func (a answer) is(codes ...contract.Code) error {
	if status := codes[0].Status(); a.Status != status || !slices.Contains(codes, a.code()) {
		return fmt.Errorf("%s, expected %d %s", a, status, alternatives(codes))
	}
	return nil
}

func (r *run) checkEnvelopes(context.Context) error {
	for _, a := range r.answers {
		if a.ok() {
			continue
		}
		if err := Validate(string(opError), a.Body); err != nil {
			return during(fmt.Sprintf("%s answered %d", a.operation, a.Status), err)
		}
		want := a.code().Status()
		if a.Status != want && (want != http.StatusUnauthorized || a.Status != http.StatusForbidden) {
			return fmt.Errorf("%s, expected status %d with that code", a, want)
		}
	}
	return nil
}

func (r *run) checkContentTypes(context.Context) error {
	for _, a := range r.answers {
		header := a.Header.Get("Content-Type")
		if media, _, _ := mime.ParseMediaType(header); media != "application/json" {
			return fmt.Errorf("%s with Content-Type %.80q, expected application/json", a, header)
		}
	}
	return nil
}
