# promtool test rules alerts_test.yaml. Samples are a minute apart.
rule_files: [alerts.yaml]

tests:
  - name: one replica down is not an outage, but both are
    interval: 1m
    input_series:
      - series: up{job="stripe-provider", instance="a"}
        values: 0x20
      - series: up{job="stripe-provider", instance="b"}
        values: 1x9 0x10
    alert_rule_test:
      - {eval_time: 9m, alertname: StripeProviderDown, exp_alerts: []}
      - {eval_time: 11m, alertname: StripeProviderDown, exp_alerts: []}
      - eval_time: 12m
        alertname: StripeProviderDown
        exp_alerts: &Down
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: No replica can be scraped.
              runbook: docs/runbook.md#stripeproviderdown

  - name: targets that vanish are an outage
    interval: 1m
    input_series:
      - series: up{job="stripe-provider", instance="a"}
        values: 1x4 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: StripeProviderDown, exp_alerts: []}
      - {eval_time: 8m, alertname: StripeProviderDown, exp_alerts: *Down}

  - name: a blip passes, but one replica cut off from Redis does not
    interval: 1m
    input_series:
      - series: stripe_provider_ledger_up{job="stripe-provider", instance="a"}
        values: 1 0 1 1 0x5
      - series: stripe_provider_ledger_up{job="stripe-provider", instance="b"}
        values: 1x9
    alert_rule_test:
      - {eval_time: 3m, alertname: StripeProviderRedisDown, exp_alerts: []}
      - eval_time: 6m
        alertname: StripeProviderRedisDown
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: Redis is down or takes no writes, so refunds and cancellations get 503.
              runbook: docs/runbook.md#stripeproviderredisdown

  - name: a short rebuild passes, but a long one does not
    interval: 1m
    input_series:
      - series: stripe_provider_ledger_complete{job="stripe-provider", instance="a"}
        values: 0x5 1x3 0x15
    alert_rule_test:
      - {eval_time: 5m, alertname: StripeProviderRebuilding, exp_alerts: []}
      - {eval_time: 19m, alertname: StripeProviderRebuilding, exp_alerts: []}
      - eval_time: 20m
        alertname: StripeProviderRebuilding
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: The ledger is new or was lost, and its rebuild has not ended.
              runbook: docs/runbook.md#stripeproviderrebuilding

  - name: a refused API key fires, clears and fires again, but a 403 for an optional permission does not
    interval: 1m
    input_series:
      - series: stripe_provider_api_key_refusals_total{job="stripe-provider", instance="a"}
        values: 0x28 1x30 2x10
      - series: stripe_provider_stripe_calls_total{job="stripe-provider", instance="a", status="403"}
        values: 0+1x70
    alert_rule_test:
      - {eval_time: 28m, alertname: StripeProviderAPIKeyRefused, exp_alerts: []}
      - eval_time: 30m
        alertname: StripeProviderAPIKeyRefused
        exp_alerts: &APIKeyRefused
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: Stripe refuses the API key.
              runbook: docs/runbook.md#stripeproviderapikeyrefused
      - {eval_time: 50m, alertname: StripeProviderAPIKeyRefused, exp_alerts: []}
      - {eval_time: 62m, alertname: StripeProviderAPIKeyRefused, exp_alerts: *APIKeyRefused}

  - name: another account's key and lost writes each fire at once
    interval: 1m
    input_series:
      - series: stripe_provider_wrong_account_total{job="stripe-provider", instance="a"}
        values: 0x4 1x5
      - series: stripe_provider_ledger_losses_total{job="stripe-provider", instance="a"}
        values: 0x6 1x3
    alert_rule_test:
      - {eval_time: 4m, alertname: StripeProviderWrongAccount, exp_alerts: []}
      - {eval_time: 6m, alertname: StripeProviderWritesLost, exp_alerts: []}
      - eval_time: 5m
        alertname: StripeProviderWrongAccount
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: The API key opens another account than the ledger's, so nothing is sent.
              runbook: docs/runbook.md#stripeproviderwrongaccount
      - eval_time: 7m
        alertname: StripeProviderWritesLost
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: Redis has lost writes, and perhaps a pause.
              runbook: docs/runbook.md#stripeproviderwriteslost

  - name: a failed scrape does not make an old series new
    interval: 1m
    input_series:
      - series: stripe_provider_requests_total{job="stripe-provider", instance="a", operation="refund", status="401"}
        values: 3x29 stale 3x30
    alert_rule_test:
      - {eval_time: 45m, alertname: StripeProviderSignaturesRejected, exp_alerts: []}

  - name: a 401 on a real route fires the first time, clears, and fires again
    interval: 1m
    input_series:
      - series: stripe_provider_requests_total{job="stripe-provider", instance="a", operation="refund", status="401"}
        values: _x29 1x30 2x10
      - series: stripe_provider_requests_total{job="stripe-provider", instance="a", operation="unmatched", status="401"}
        values: 0+1x70
    alert_rule_test:
      - {eval_time: 28m, alertname: StripeProviderSignaturesRejected, exp_alerts: []}
      - eval_time: 30m
        alertname: StripeProviderSignaturesRejected
        exp_alerts: &SignaturesRejected
          - exp_labels: {job: stripe-provider, severity: warning}
            exp_annotations:
              summary: Requests to real routes were answered 401, which Chargeless takes as final.
              runbook: docs/runbook.md#stripeprovidersignaturesrejected
      - {eval_time: 50m, alertname: StripeProviderSignaturesRejected, exp_alerts: []}
      - {eval_time: 62m, alertname: StripeProviderSignaturesRejected, exp_alerts: *SignaturesRejected}

  - name: errors count across replicas, and scanners do not dilute them
    interval: 1m
    input_series:
      - series: stripe_provider_requests_total{job="stripe-provider", instance="a", operation="refund", status="503"}
        values: 0+1x29 40+10x30
      - series: stripe_provider_requests_total{job="stripe-provider", instance="b", operation="refund", status="200"}
        values: 0+50x60
      - series: stripe_provider_requests_total{job="stripe-provider", instance="a", operation="unmatched", status="401"}
        values: 0+900x60
    alert_rule_test:
      - {eval_time: 29m, alertname: StripeProviderErrors, exp_alerts: []}
      - eval_time: 55m
        alertname: StripeProviderErrors
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: Over 5% of requests are answered 429 or 5xx.
              runbook: docs/runbook.md#stripeprovidererrors

  - name: slow reads count, and slow refunds do not
    interval: 1m
    input_series:
      - series: stripe_provider_request_duration_seconds_bucket{job="stripe-provider", instance="a", operation="get_customer", le="3"}
        values: 0+10x29 295+5x30
      - series: stripe_provider_request_duration_seconds_bucket{job="stripe-provider", instance="a", operation="get_customer", le="4"}
        values: 0+10x60
      - series: stripe_provider_request_duration_seconds_bucket{job="stripe-provider", instance="a", operation="get_customer", le="+Inf"}
        values: 0+10x60
      - series: stripe_provider_request_duration_seconds_bucket{job="stripe-provider", instance="a", operation="refund", le="3"}
        values: 0x60
      - series: stripe_provider_request_duration_seconds_bucket{job="stripe-provider", instance="a", operation="refund", le="4"}
        values: 0+10x60
      - series: stripe_provider_request_duration_seconds_bucket{job="stripe-provider", instance="a", operation="refund", le="+Inf"}
        values: 0+10x60
    alert_rule_test:
      - {eval_time: 29m, alertname: StripeProviderSlowReads, exp_alerts: []}
      - eval_time: 55m
        alertname: StripeProviderSlowReads
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: warning}
            exp_annotations:
              summary: Over 5% of reads take more than 3 s.
              runbook: docs/runbook.md#stripeproviderslowreads

  - name: two replicas report one stuck key
    interval: 1m
    input_series:
      - series: stripe_provider_open_tasks{kind="stuck", job="stripe-provider", instance="a"}
        values: 0 1x30
      - series: stripe_provider_open_tasks{kind="stuck", job="stripe-provider", instance="b"}
        values: 0 1x30
    alert_rule_test:
      - {eval_time: 5m, alertname: StripeProviderKeyStuck, exp_alerts: []}
      - eval_time: 7m
        alertname: StripeProviderKeyStuck
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: A refund or a cancellation is in doubt, and needs a person. Its task gives the next step.
              runbook: docs/runbook.md#stripeproviderkeystuck

  - name: a key stays unsent, and a pending one does not count
    interval: 1m
    input_series:
      - series: stripe_provider_oldest_open_key_age_seconds{job="stripe-provider", instance="a", state="claimed"}
        values: 0+60x30
      - series: stripe_provider_oldest_open_key_age_seconds{job="stripe-provider", instance="a", state="pending"}
        values: 9000x30
    alert_rule_test:
      - {eval_time: 20m, alertname: StripeProviderKeyUnsent, exp_alerts: []}
      - eval_time: 21m
        alertname: StripeProviderKeyUnsent
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: A key that was never sent is still open after its send window, so the watcher cannot read Stripe.
              runbook: docs/runbook.md#stripeproviderkeyunsent

  - name: one contradiction fires for an hour
    interval: 1m
    input_series:
      - series: stripe_provider_contradictions_total{job="stripe-provider", instance="a"}
        values: 0x9 1x70
    alert_rule_test:
      - {eval_time: 9m, alertname: StripeProviderContradiction, exp_alerts: []}
      - eval_time: 10m
        alertname: StripeProviderContradiction
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: Stripe holds work that the ledger does not account for.
              runbook: docs/runbook.md#stripeprovidercontradiction
      - {eval_time: 75m, alertname: StripeProviderContradiction, exp_alerts: []}

  - name: one reversal fires for an hour, and a restart is not another
    interval: 1m
    input_series:
      - series: stripe_provider_reversals_total{job="stripe-provider", instance="a"}
        values: 0x9 1x64 0x10
    alert_rule_test:
      - {eval_time: 9m, alertname: StripeProviderReversal, exp_alerts: []}
      - eval_time: 10m
        alertname: StripeProviderReversal
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: warning}
            exp_annotations:
              summary: A refund failed after it had succeeded. The customer does not have the money.
              runbook: docs/runbook.md#stripeproviderreversal
      - {eval_time: 80m, alertname: StripeProviderReversal, exp_alerts: []}

  - name: drift fires once for both replicas, until a clean run
    interval: 1m
    input_series:
      - series: stripe_provider_drift_findings{job="stripe-provider", instance="a"}
        values: 0x4 2x4 0x4
      - series: stripe_provider_drift_findings{job="stripe-provider", instance="b"}
        values: 0x4 2x4 0x4
    alert_rule_test:
      - {eval_time: 4m, alertname: StripeProviderDrift, exp_alerts: []}
      - eval_time: 5m
        alertname: StripeProviderDrift
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: warning}
            exp_annotations:
              summary: Chargeless, the ledger and Stripe disagree.
              runbook: docs/runbook.md#stripeproviderdrift
      - {eval_time: 10m, alertname: StripeProviderDrift, exp_alerts: []}

  - name: a missed daily run is noticed
    interval: 1m
    input_series:
      - series: stripe_provider_ledger_up{job="stripe-provider", instance="a"}
        values: 1x1600
      - series: stripe_provider_reconciled_timestamp_seconds{job="stripe-provider", instance="a"}
        values: 0x1600
    alert_rule_test:
      - {eval_time: 25h30m, alertname: StripeProviderNotReconciled, exp_alerts: []}
      - eval_time: 26h5m
        alertname: StripeProviderNotReconciled
        exp_alerts: &NotReconciled
          - exp_labels: {job: stripe-provider, severity: warning}
            exp_annotations:
              summary: No reconciliation is on record for the last day.
              runbook: docs/runbook.md#stripeprovidernotreconciled

  - name: no run at all is noticed, unless Redis is down
    interval: 1m
    input_series:
      - series: stripe_provider_ledger_up{job="stripe-provider", instance="a"}
        values: 0x69 1x70
    alert_rule_test:
      - {eval_time: 69m, alertname: StripeProviderNotReconciled, exp_alerts: []}
      - {eval_time: 131m, alertname: StripeProviderNotReconciled, exp_alerts: *NotReconciled}

  - name: a refusal by the limit fires the first time, clears, and fires again
    interval: 1m
    input_series:
      - series: stripe_provider_refusals_total{job="stripe-provider", instance="a", code="x_daily_limit"}
        values: _x29 1x30 2x10
      - series: stripe_provider_refusals_total{job="stripe-provider", instance="a", code="already_refunded"}
        values: 0+1x70
    alert_rule_test:
      - {eval_time: 28m, alertname: StripeProviderDailyLimit, exp_alerts: []}
      - eval_time: 30m
        alertname: StripeProviderDailyLimit
        exp_alerts: &DailyLimit
          - exp_labels: {job: stripe-provider, severity: critical}
            exp_annotations:
              summary: REFUND_DAILY_LIMIT is refusing refunds.
              runbook: docs/runbook.md#stripeproviderdailylimit
      - {eval_time: 50m, alertname: StripeProviderDailyLimit, exp_alerts: []}
      - {eval_time: 62m, alertname: StripeProviderDailyLimit, exp_alerts: *DailyLimit}

  - name: one replica left paused is noticed
    interval: 1m
    input_series:
      - series: stripe_provider_paused{job="stripe-provider", instance="a"}
        values: 1x40
      - series: stripe_provider_paused{job="stripe-provider", instance="b"}
        values: 0x40
    alert_rule_test:
      - {eval_time: 29m, alertname: StripeProviderPaused, exp_alerts: []}
      - eval_time: 30m
        alertname: StripeProviderPaused
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: warning}
            exp_annotations:
              summary: Still paused. Each new refund and cancellation is refused permanently.
              runbook: docs/runbook.md#stripeproviderpaused

  - name: the replicas' bytes are not added up
    interval: 1m
    input_series:
      - series: stripe_provider_events_bytes{job="stripe-provider", instance="a"}
        values: 60x19 81x20
      - series: stripe_provider_events_bytes{job="stripe-provider", instance="b"}
        values: 60x19 81x20
      - series: stripe_provider_events_max_bytes{job="stripe-provider", instance="a"}
        values: 100x40
      - series: stripe_provider_events_max_bytes{job="stripe-provider", instance="b"}
        values: 100x40
    alert_rule_test:
      - {eval_time: 19m, alertname: StripeProviderInboxFilling, exp_alerts: []}
      - eval_time: 35m
        alertname: StripeProviderInboxFilling
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: warning}
            exp_annotations:
              summary: The events inbox is over 80% full.
              runbook: docs/runbook.md#stripeproviderinboxfilling

  - name: a backlog that clears passes, but one that stays does not
    interval: 1m
    input_series:
      - series: stripe_provider_events_backlog{job="stripe-provider", instance="a"}
        values: 3x9 0 1x20
    alert_rule_test:
      - {eval_time: 20m, alertname: StripeProviderInboxStalled, exp_alerts: []}
      - eval_time: 26m
        alertname: StripeProviderInboxStalled
        exp_alerts:
          - exp_labels: {job: stripe-provider, severity: warning}
            exp_annotations:
              summary: Events are stored but not processed, so handoffs raise no alert.
              runbook: docs/runbook.md#stripeproviderinboxstalled

  - name: a rejected event fires the first time, clears, and fires again
    interval: 1m
    input_series:
      - series: stripe_provider_events_total{job="stripe-provider", instance="a", result="rejected"}
        values: _x29 1x30 2x10
      - series: stripe_provider_events_total{job="stripe-provider", instance="a", result="stored"}
        values: 0+1x70
    alert_rule_test:
      - {eval_time: 28m, alertname: StripeProviderEventsRejected, exp_alerts: []}
      - eval_time: 30m
        alertname: StripeProviderEventsRejected
        exp_alerts: &EventsRejected
          - exp_labels: {job: stripe-provider, severity: warning}
            exp_annotations:
              summary: Events were answered 401 or 413. Chargeless does not send them again.
              runbook: docs/runbook.md#stripeprovidereventsrejected
      - {eval_time: 50m, alertname: StripeProviderEventsRejected, exp_alerts: []}
      - {eval_time: 62m, alertname: StripeProviderEventsRejected, exp_alerts: *EventsRejected}
