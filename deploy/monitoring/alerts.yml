# For one fleet. Every scheduler reports the fleet's gauges alike, hence `max`.
groups:
  - name: mosey-stopped
    rules:
      - alert: MoseyNoScheduler
        expr: absent(up{job="mosey-scheduler"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No scheduler answers. Without one, no URL is dispatched.

      - alert: MoseyNoWorker
        expr: max(mosey_workers) == 0 and max(mosey_jobs{state="running"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Jobs are running, and no worker is alive.

      - alert: MoseyNotReady
        expr: count by (part) (mosey_ready == 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.part }} is unusable for {{ $value }} of the fleet's processes. Their logs say why."

      - alert: MoseyRedisFull
        expr: max(mosey_redis_full) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Redis is at 80% of its maxmemory. Raise that, or cancel a job.

  - name: mosey-degraded
    rules:
      - alert: MoseyScrapeFailing
        expr: up{job=~"mosey-.+"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} gives no metrics. It hangs, or has another operator key."

      - alert: MoseyShortOfWorkers
        expr: max(mosey_unserved_urls) > 0 and max(mosey_workers) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The budgets allow more than the workers can take. Add workers.

      - alert: MoseyWorkLapsing
        expr: sum(rate(mosey_lapsed_total[5m])) / sum(rate(mosey_dispatched_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of dispatched URLs lapse. Look for workers that crash or stall."

      - alert: MoseyPermitsLate
        expr: sum(rate(mosey_void_permits_total[5m])) / sum(rate(mosey_requests_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Permits arrive too late to use. Give workers more CPU, or raise worker.permit_slack for a distant Redis.

      - alert: MoseyRefused
        expr: sum(rate(mosey_requests_total{class="refused"}[15m])) / sum(rate(mosey_requests_total[15m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Sites refuse {{ $value | humanizePercentage }} of requests. Find them with `mosey domain list`, and lower their rates."

      - alert: MoseyUrlsFailing
        expr: sum(rate(mosey_urls_total{outcome="failed"}[15m])) / sum(rate(mosey_urls_total[15m])) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of URLs fail. Their records give the reasons."
