package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"stripe-provider/contract"
	"stripe-provider/internal/printable"
	"stripe-provider/internal/setup/caller"
)

// target is the flags that say which provider to call.
type target struct {
	url     string
	headers []string
}

func targetFlags(cmd *cobra.Command) *target {
	t := &target{}
	cmd.Flags().StringVar(&t.url, "url", "", "the provider's base URL (default PUBLIC_URL, else LISTEN_ADDR on this machine)")
	cmd.Flags().StringArrayVarP(&t.headers, "header", "H", nil, "an edge header, as 'Name: value'; may be repeated")
	return t
}

// client signs with the first secret, and sends the first bearer token.
func (t *target) client(s *settings) (caller.Client, error) {
	c := caller.Client{Header: http.Header{}}
	base := s.PublicURL
	if t.url != "" {
		base = variable{name: "--url", value: strings.TrimSpace(t.url)}
	}
	if s.httpURL(base, "https://billing.example.com") != nil {
		c.BaseURL = base.value
	} else if base.value == "" {
		host, port, _ := net.SplitHostPort(s.listenAddr())
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		c.BaseURL = "http://" + net.JoinHostPort(host, port)
	}
	c.Secret, c.Bearer = cmp.Or(s.signingSecrets()...), cmp.Or(s.secretList(s.BearerToken)...)
	for _, header := range t.headers {
		name, value, found := strings.Cut(header, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return c, usagef("--header takes 'Name: value', on one line")
		}
		c.Header.Add(name, value)
	}
	return c, s.check()
}

func callCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call METHOD PATH [BODY]",
		Short: "Sign and send one request, as Chargeless would",
		Long: "Sign one request with SIGNING_SECRET and send it. A BODY of - is read from standard input.\n" +
			"The answer goes to standard output, and any status but 2xx exits with 1.\n\n" +
			"Without --key, a refund or cancellation gets a key made from its path and body, so that\n" +
			"running the same command again replays it and does not repeat it.",
		Example: `  stripe-provider call GET /v1/describe
  stripe-provider call POST /v1/customers/search '{"email":"ann@example.com"}'
  stripe-provider call POST /v1/refunds --key try-1 \
    '{"transaction_ref":"ch_…","amount":{"amount_minor":500,"currency":"USD"},"reason":"service_issue","dry_run":false}'`,
		Args: cobra.RangeArgs(2, 3),
	}
	to := targetFlags(cmd)
	key := cmd.Flags().String("key", "", "the Idempotency-Key of a refund or cancellation")
	live := cmd.Flags().Bool("live", false, "allow a real refund or cancellation under a production secret")
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, args []string) error {
		client, err := to.client(s)
		if err != nil {
			return err
		}
		request := caller.Request{
			Method: strings.ToUpper(args[0]), Path: "/" + strings.TrimPrefix(args[1], "/"),
			Key: cmp.Or(*key, client.Header.Get(contract.HeaderKey)),
		}
		client.Header.Del(contract.HeaderKey)
		if _, err := url.ParseRequestURI(request.Path); err != nil || strings.Contains(request.Path, "://") {
			return usagef("PATH must be an escaped path such as /v1/describe; the server's address goes in --url")
		}
		if len(args) == 3 {
			request.Body = []byte(args[2])
			if args[2] == "-" {
				if request.Body, err = io.ReadAll(cmd.InOrStdin()); err != nil {
					return err
				}
			}
		}
		if mutates(request) {
			if !*live && !strings.HasPrefix(client.Secret, "srmps_") {
				return usagef("SIGNING_SECRET is a production secret, so this would be real: add --live if you mean it")
			}
			if request.Key == "" {
				request.Key = fmt.Sprintf("call:%.12x", sha256.Sum256(append([]byte(request.Path+"\n"), request.Body...)))
				fmt.Fprintln(cmd.ErrOrStderr(), "Idempotency-Key:", request.Key)
			}
		}

		answer, err := client.Do(cmd.Context(), request)
		if err != nil {
			return err
		}
		return writeAnswer(cmd, answer)
	})
	return cmd
}

// mutates takes any POST for a mutation unless it is plainly a read or a dry run.
func mutates(r caller.Request) bool {
	asked, _ := contract.ParseRefund(r.Body) // it reads dry_run from either kind of body
	read := r.Path == "/v1/customers/search" || r.Path == "/v1/payment-attempts/list"
	return r.Method == http.MethodPost && !read && !asked.DryRun
}

func writeAnswer(cmd *cobra.Command, answer caller.Answer) error {
	fmt.Fprintln(cmd.ErrOrStderr(), answer.Status, http.StatusText(answer.Status))
	var indented bytes.Buffer
	if json.Indent(&indented, answer.Body, "", "  ") == nil {
		answer.Body = indented.Bytes()
	}
	fmt.Fprintln(cmd.OutOrStdout(), printable.Lines(strings.TrimSpace(string(answer.Body))))
	if answer.Status >= http.StatusMultipleChoices {
		return errReported
	}
	return nil
}
