# Every scheduler and worker mounts it, so it needs a shared file system, with working file locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: store }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 100Gi } }
