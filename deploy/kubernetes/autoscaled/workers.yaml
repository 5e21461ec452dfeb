apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: worker }
spec:
  scaleTargetRef: { name: worker }
  minReplicaCount: 1
  maxReplicaCount: 32
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.mosey.svc:9090
        # Unserved work alone is zero once there are enough workers, which would remove them again.
        query: max(mosey_tickets) + max(mosey_unserved_urls)
        threshold: "700" # for each worker: 70% of worker.capacity
        ignoreNullValues: "false" # no answer is no reason to shrink
