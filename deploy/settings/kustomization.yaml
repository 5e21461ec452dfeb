# Kustomize reads no file outside a kustomization's folder, so the shared ones have their own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - { name: mosey, files: [mosey.toml] }
  - { name: rabbitmq, files: [rabbitmq.conf] }
  - { name: redis, files: [redis.conf] }
