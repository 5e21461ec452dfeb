# promtool test rules alerts.test.yml
# A check without exp_alerts says that the alert is not firing.
rule_files: [alerts.yml]

tests:
  - name: one scheduler of two is enough
    interval: 1m
    input_series:
      - { series: 'up{job="mosey-scheduler", instance="a"}', values: 1x4 stale }
      - { series: 'up{job="mosey-scheduler", instance="b"}', values: 1x9 0x10 }
    alert_rule_test:
      - { alertname: MoseyNoScheduler, eval_time: 11m }
      - alertname: MoseyNoScheduler
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No scheduler answers. Without one, no URL is dispatched.

  - name: an idle fleet needs no worker
    interval: 1m
    input_series:
      - { series: 'mosey_workers', values: 0x60 }
      - { series: 'mosey_jobs{state="paused"}', values: 1x60 }
      - { series: 'mosey_jobs{state="running"}', values: 0x9 1x50 }
      - { series: 'mosey_unserved_urls', values: 0x9 500x50 }
    alert_rule_test:
      - { alertname: MoseyNoWorker, eval_time: 14m }
      - alertname: MoseyNoWorker
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Jobs are running, and no worker is alive.
      - { alertname: MoseyShortOfWorkers, eval_time: 60m }

  - name: an outage is one alert, and a restart is none
    interval: 1m
    input_series:
      - { series: 'mosey_ready{part="store", instance="a"}', values: 1x4 0x10 }
      - { series: 'mosey_ready{part="store", instance="b"}', values: 1x4 0x10 }
      - { series: 'mosey_ready{part="queue", instance="a"}', values: 1 0 0 1x12 }
    alert_rule_test:
      - { alertname: MoseyNotReady, eval_time: 2m }
      - alertname: MoseyNotReady
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, part: store }
            exp_annotations:
              summary: The store is unusable for 2 of the fleet's processes. Their logs say why.

  - name: two schedulers report one full Redis
    interval: 1m
    input_series:
      - { series: 'mosey_redis_full{instance="a"}', values: 0x4 1x10 }
      - { series: 'mosey_redis_full{instance="b"}', values: 0x4 1x10 }
    alert_rule_test:
      - { alertname: MoseyRedisFull, eval_time: 6m }
      - alertname: MoseyRedisFull
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Redis is at 80% of its maxmemory. Raise that, or cancel a job.

  - name: only mosey's own targets count
    interval: 1m
    input_series:
      - { series: 'up{job="mosey-worker", instance="a"}', values: 0x10 }
      - { series: 'up{job="mosey-worker", instance="b"}', values: 1x10 }
      - { series: 'up{job="node", instance="c"}', values: 0x10 }
    alert_rule_test:
      - { alertname: MoseyScrapeFailing, eval_time: 4m }
      - alertname: MoseyScrapeFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: mosey-worker, instance: a }
            exp_annotations:
              summary: a gives no metrics. It hangs, or has another operator key.

  - name: an autoscaler gets half an hour
    interval: 1m
    input_series:
      - { series: 'mosey_workers', values: 2x60 }
      - { series: 'mosey_unserved_urls', values: 0x9 500x50 }
    alert_rule_test:
      - { alertname: MoseyShortOfWorkers, eval_time: 39m }
      - alertname: MoseyShortOfWorkers
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The budgets allow more than the workers can take. Add workers.

  - name: 1% lapses, then 10%
    interval: 1m
    input_series:
      - { series: 'mosey_dispatched_total', values: 0+1000x60 }
      - { series: 'mosey_lapsed_total', values: 0+10x30 400+100x29 }
    alert_rule_test:
      - { alertname: MoseyWorkLapsing, eval_time: 30m }
      - alertname: MoseyWorkLapsing
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 10% of dispatched URLs lapse. Look for workers that crash or stall.

  - name: a few late permits, then many
    interval: 1m
    input_series:
      - { series: 'mosey_requests_total{class="ok"}', values: 0+1000x60 }
      - { series: 'mosey_void_permits_total', values: 0+10x30 600+300x29 }
    alert_rule_test:
      - { alertname: MoseyPermitsLate, eval_time: 30m }
      - alertname: MoseyPermitsLate
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Permits arrive too late to use. Give workers more CPU, or raise worker.permit_slack for a distant Redis.

  - name: a few refusals, then a quarter
    interval: 1m
    input_series:
      - { series: 'mosey_requests_total{class="ok"}', values: 0+300x70 }
      - { series: 'mosey_requests_total{class="refused"}', values: 0+10x30 400+100x39 }
    alert_rule_test:
      - { alertname: MoseyRefused, eval_time: 30m }
      - alertname: MoseyRefused
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Sites refuse 25% of requests. Find them with `mosey domain list`, and lower their rates.

  - name: skipped URLs are no failures
    interval: 1m
    input_series:
      - { series: 'mosey_urls_total{outcome="skipped"}', values: 0+100x70 }
      - { series: 'mosey_urls_total{outcome="failed"}', values: 0x30 100+100x39 }
    alert_rule_test:
      - { alertname: MoseyUrlsFailing, eval_time: 30m }
      - alertname: MoseyUrlsFailing
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 50% of URLs fail. Their records give the reasons.

  - name: a fleet with nothing to do is quiet
    interval: 1m
    input_series:
      - { series: 'mosey_dispatched_total', values: 0x60 }
      - { series: 'mosey_lapsed_total', values: 0x60 }
      - { series: 'mosey_void_permits_total', values: 0x60 }
      - { series: 'mosey_requests_total{class="refused"}', values: 0x60 }
      - { series: 'mosey_urls_total{outcome="failed"}', values: 0x60 }
    alert_rule_test:
      - { alertname: MoseyWorkLapsing, eval_time: 60m }
      - { alertname: MoseyPermitsLate, eval_time: 60m }
      - { alertname: MoseyRefused, eval_time: 60m }
      - { alertname: MoseyUrlsFailing, eval_time: 60m }
