# Whoever reaches Redis can change every budget.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: servers }
spec:
  podSelector:
    matchExpressions: [{ key: app, operator: In, values: [redis, rabbitmq] }]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{ key: app, operator: In, values: [scheduler, worker] }]
      ports: [{ port: 6379 }, { port: 5672 }]
