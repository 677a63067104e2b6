# No image is published. Build ops/Dockerfile, and push it to a registry of yours.
image:
  repository: streamwood
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []

# As in the settings file. brokers, target and task are required. name is the release's unless you give it.
settings: {}

# Variables whose values are in Secrets that you have made, such as
#   STREAMWOOD_KAFKA__SASL_PASSWORD: {name: kafka, key: password}
secrets: {}
# Secrets to mount as folders under /etc/streamwood/secrets, such as certificates.
secretFolders: []

# A Deployment for each. An entry may have its own `resources`. With two that predict, one stands by.
workers:
  - name: all
    roles: [train, predict, monitor]
    replicas: 2

# A join needs 1 GiB plus entity_memory_mb.
resources:
  requests: { cpu: "1", memory: 2Gi }
  limits: { memory: 3Gi }

# POST /predict, behind a Service. Give STREAMWOOD_HTTP_TOKEN under `secrets`, or any pod may ask.
http:
  enabled: false
  port: 8080

# The join's cache folder. Every start builds it anew, so it lives no longer than its pod.
cache:
  size: 10Gi
  storageClass: "" # if given, a volume of this class in place of the node's own disk

# A large join takes long to restore, and a worker is ready only after that.
progressDeadlineSeconds: 7200

disruptionBudget:
  enabled: true
  maxUnavailable: 1

monitoring:
  serviceMonitor: false # this and the next need the Prometheus Operator
  alerts: false # they cover every model, so turn them on in one release
  dashboard: false # a ConfigMap for Grafana's sidecar; likewise
  labels: {} # by which your Prometheus selects them

serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
