# What the scheduler and the worker have in common.
apiVersion: apps/v1
kind: Deployment
metadata: { name: member }
spec:
  template:
    spec:
      enableServiceLinks: false # a Service called mosey-… would inject MOSEY_* variables
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45 # a drain takes up to fetch.timeout + 10 s
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # or every start walks the whole store
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: mosey
          env:
            - name: MOSEY_API__OPERATOR_KEY
              valueFrom: { secretKeyRef: { name: mosey, key: operator-key } }
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: mosey, key: redis-password } }
            - name: RABBITMQ_PASSWORD
              valueFrom: { secretKeyRef: { name: mosey, key: rabbitmq-password } }
            - { name: MOSEY_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379" }
            - { name: MOSEY_AMQP, value: "amqp://mosey:$(RABBITMQ_PASSWORD)@rabbitmq:5672/%2f" }
          # A restart cures no outage of a server, so only readiness depends on them.
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 30 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 5 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /mosey/mosey.toml, subPath: mosey.toml }
            - { name: store, mountPath: /mosey/mosey-data }
            - { name: spool, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: mosey } }
        - { name: store, persistentVolumeClaim: { claimName: store } }
        - { name: spool, emptyDir: {} }
