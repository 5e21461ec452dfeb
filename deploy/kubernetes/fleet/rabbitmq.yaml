apiVersion: apps/v1
kind: StatefulSet
metadata: { name: rabbitmq }
spec:
  serviceName: rabbitmq
  selector: { matchLabels: { app: rabbitmq } }
  template:
    metadata: { labels: { app: rabbitmq } }
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 100
        runAsGroup: 101
        fsGroup: 101
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: rabbitmq
          image: rabbitmq:4.2.5-alpine
          env:
            - { name: RABBITMQ_DEFAULT_USER, value: mosey }
            - name: RABBITMQ_DEFAULT_PASS
              valueFrom: { secretKeyRef: { name: mosey, key: rabbitmq-password } }
          ports: [{ name: amqp, containerPort: 5672 }]
          readinessProbe: { tcpSocket: { port: amqp } }
          resources: { requests: { cpu: 500m, memory: 1Gi }, limits: { memory: 2Gi } }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: settings, mountPath: /etc/rabbitmq/rabbitmq.conf, subPath: rabbitmq.conf }
            # Not its parent: fsGroup would open the Erlang cookie to the group, which Erlang refuses.
            - { name: data, mountPath: /var/lib/rabbitmq/mnesia }
      volumes:
        - { name: settings, configMap: { name: rabbitmq } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 10Gi } }
---
apiVersion: v1
kind: Service
metadata: { name: rabbitmq }
spec:
  selector: { app: rabbitmq }
  ports: [{ name: amqp, port: 5672 }]
