apiVersion: apps/v1
kind: Deployment
metadata: { name: scheduler }
spec:
  replicas: 2
  selector: { matchLabels: { app: scheduler } }
  template:
    metadata: { labels: { app: scheduler } }
    spec:
      containers:
        - name: mosey
          image: mosey
          args: [scheduler]
          env: [{ name: MOSEY_API__LISTEN, value: "0.0.0.0:7474" }]
          ports: [{ name: http, containerPort: 7474 }]
          # No CPU limit: a throttled scheduler holds up every worker.
          resources: { requests: { cpu: 250m, memory: 128Mi }, limits: { memory: 1Gi } }
---
# Headless, and with the pods that are not ready, so that Prometheus finds each one.
apiVersion: v1
kind: Service
metadata: { name: scheduler }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: scheduler }
  ports: [{ name: http, port: 7474 }]
---
apiVersion: v1
kind: Service
metadata: { name: dashboard }
spec:
  selector: { app: scheduler }
  ports: [{ name: http, port: 7474 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: scheduler }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: scheduler } }
