apiVersion: apps/v1
kind: Deployment
metadata: { name: worker }
spec:
  # No `replicas`, so that applying this again does not undo scaling.
  selector: { matchLabels: { app: worker } }
  template:
    metadata: { labels: { app: worker } }
    spec:
      containers:
        - name: mosey
          image: mosey
          args: [worker]
          env: [{ name: MOSEY_WORKER__LISTEN, value: "0.0.0.0:7475" }]
          ports: [{ name: http, containerPort: 7475 }]
          # No CPU limit: throttling makes permits late, and a late permit is void.
          resources: { requests: { cpu: 500m, memory: 512Mi }, limits: { memory: 2Gi } }
---
# Headless, and with the pods that are not ready, so that Prometheus finds each one.
apiVersion: v1
kind: Service
metadata: { name: worker }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: worker }
  ports: [{ name: http, port: 7475 }]
