# Scrape every replica of a deployment under one job: stripe-provider for
# production, and a name that starts so for any other.
#
# Gauges are read from Redis and are the same on every replica, so they are
# never summed. A labelled counter first appears at 1, which increase() does not
# see, so rules for rare events also take a series that was not there before.
groups:
  - name: stripe-provider-serving
    rules:
      - alert: StripeProviderDown
        expr: max by (job) (up{job=~"stripe-provider.*"}) == 0 or absent(up{job="stripe-provider"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can be scraped.
          runbook: docs/runbook.md#stripeproviderdown

      # Any replica, since each has its own connection to Redis.
      - alert: StripeProviderRedisDown
        expr: min by (job) (stripe_provider_ledger_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis is down or takes no writes, so refunds and cancellations get 503.
          runbook: docs/runbook.md#stripeproviderredisdown

      - alert: StripeProviderRebuilding
        expr: min by (job) (stripe_provider_ledger_complete) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The ledger is new or was lost, and its rebuild has not ended.
          runbook: docs/runbook.md#stripeproviderrebuilding

      # Not every 403: a key may lack the optional permissions.
      - alert: StripeProviderAPIKeyRefused
        expr: sum by (job) (increase(stripe_provider_api_key_refusals_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Stripe refuses the API key.
          runbook: docs/runbook.md#stripeproviderapikeyrefused

      - alert: StripeProviderWrongAccount
        expr: sum by (job) (increase(stripe_provider_wrong_account_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The API key opens another account than the ledger's, so nothing is sent.
          runbook: docs/runbook.md#stripeproviderwrongaccount

      - alert: StripeProviderWritesLost
        expr: sum by (job) (increase(stripe_provider_ledger_losses_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: Redis has lost writes, and perhaps a pause.
          runbook: docs/runbook.md#stripeproviderwriteslost

      # Scanners ask for other paths, which count as unmatched.
      - alert: StripeProviderSignaturesRejected
        expr: |
          sum by (job) (
            increase(stripe_provider_requests_total{status="401", operation!="unmatched"}[15m]) > 0
            or (stripe_provider_requests_total{status="401", operation!="unmatched"}
              unless last_over_time(stripe_provider_requests_total{status="401", operation!="unmatched"}[5m] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: Requests to real routes were answered 401, which Chargeless takes as final.
          runbook: docs/runbook.md#stripeprovidersignaturesrejected

      - alert: StripeProviderErrors
        expr: |
          sum by (job) (rate(stripe_provider_requests_total{status=~"429|5..", operation!="unmatched"}[10m]))
            / sum by (job) (rate(stripe_provider_requests_total{operation!="unmatched"}[10m])) > 0.05
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests are answered 429 or 5xx.
          runbook: docs/runbook.md#stripeprovidererrors

      # Chargeless gives up on a read at 5 s.
      - alert: StripeProviderSlowReads
        expr: |
          histogram_quantile(0.95, sum by (job, le) (
            rate(stripe_provider_request_duration_seconds_bucket{operation=~"(find|get|list)_.*", operation!="get_operation"}[10m])
          )) > 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of reads take more than 3 s.
          runbook: docs/runbook.md#stripeproviderslowreads

  - name: stripe-provider-money
    rules:
      - alert: StripeProviderKeyStuck
        expr: max by (job) (stripe_provider_open_tasks{kind="stuck"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A refund or a cancellation is in doubt, and needs a person. Its task gives the next step.
          runbook: docs/runbook.md#stripeproviderkeystuck

      # The default SEND_WINDOW and five minutes. Raise it with that setting.
      - alert: StripeProviderKeyUnsent
        expr: max by (job) (stripe_provider_oldest_open_key_age_seconds{state="claimed"}) > 20 * 60
        labels: {severity: critical}
        annotations:
          summary: A key that was never sent is still open after its send window, so the watcher cannot read Stripe.
          runbook: docs/runbook.md#stripeproviderkeyunsent

      # This counter and the next start at 0, so increase() is enough.
      - alert: StripeProviderContradiction
        expr: sum by (job) (increase(stripe_provider_contradictions_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: Stripe holds work that the ledger does not account for.
          runbook: docs/runbook.md#stripeprovidercontradiction

      - alert: StripeProviderReversal
        expr: sum by (job) (increase(stripe_provider_reversals_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A refund failed after it had succeeded. The customer does not have the money.
          runbook: docs/runbook.md#stripeproviderreversal

      - alert: StripeProviderDrift
        expr: max by (job) (stripe_provider_drift_findings) > 0
        labels: {severity: warning}
        annotations:
          summary: Chargeless, the ledger and Stripe disagree.
          runbook: docs/runbook.md#stripeproviderdrift

      # The time is missing until the first run, and after a loss of Redis.
      - alert: StripeProviderNotReconciled
        expr: |
          time() - max by (job) (stripe_provider_reconciled_timestamp_seconds) > 25 * 3600
          or (max by (job) (stripe_provider_ledger_up) == 1 unless max by (job) (stripe_provider_reconciled_timestamp_seconds))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No reconciliation is on record for the last day.
          runbook: docs/runbook.md#stripeprovidernotreconciled

      - alert: StripeProviderDailyLimit
        expr: |
          sum by (job) (
            increase(stripe_provider_refusals_total{code="x_daily_limit"}[15m]) > 0
            or (stripe_provider_refusals_total{code="x_daily_limit"}
              unless last_over_time(stripe_provider_refusals_total{code="x_daily_limit"}[5m] offset 15m))
          )
        labels: {severity: critical}
        annotations:
          summary: REFUND_DAILY_LIMIT is refusing refunds.
          runbook: docs/runbook.md#stripeproviderdailylimit

      # Any replica, since PAUSED is each one's own setting.
      - alert: StripeProviderPaused
        expr: max by (job) (stripe_provider_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Still paused. Each new refund and cancellation is refused permanently.
          runbook: docs/runbook.md#stripeproviderpaused

  - name: stripe-provider-events
    rules:
      - alert: StripeProviderInboxFilling
        expr: max by (job) (stripe_provider_events_bytes / stripe_provider_events_max_bytes) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The events inbox is over 80% full.
          runbook: docs/runbook.md#stripeproviderinboxfilling

      - alert: StripeProviderInboxStalled
        expr: min by (job) (stripe_provider_events_backlog) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events are stored but not processed, so handoffs raise no alert.
          runbook: docs/runbook.md#stripeproviderinboxstalled

      - alert: StripeProviderEventsRejected
        expr: |
          sum by (job) (
            increase(stripe_provider_events_total{result="rejected"}[15m]) > 0
            or (stripe_provider_events_total{result="rejected"}
              unless last_over_time(stripe_provider_events_total{result="rejected"}[5m] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: Events were answered 401 or 413. Chargeless does not send them again.
          runbook: docs/runbook.md#stripeprovidereventsrejected
