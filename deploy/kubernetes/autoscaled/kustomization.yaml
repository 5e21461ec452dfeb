# The fleet, with workers that follow the work. The cluster needs KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mosey
resources: [../fleet, workers.yaml]
