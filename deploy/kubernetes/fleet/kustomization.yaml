# Needs the Secret `mosey`: docs/deployment.md has the command.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mosey

images:
  - { name: mosey, newName: registry.example.com/mosey, newTag: 0.1.0 }

resources:
  - ../../settings
  - ../../monitoring
  - scheduler.yaml
  - worker.yaml
  - store.yaml
  - redis.yaml
  - rabbitmq.yaml
  - prometheus.yaml
  - network.yaml

patches:
  - { path: member.patch.yaml, target: { kind: Deployment, name: scheduler|worker } }
