{{- range $worker := .Values.workers }}
{{- $name := printf "%s-%s" (include "streamwood.name" $) $worker.name }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %q" (include "streamwood.selector" $) $worker.name }}
{{- $predicts := has "predict" $worker.roles }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "streamwood.labels" . | nindent 4 }}
spec:
  replicas: {{ $worker.replicas }}
  progressDeadlineSeconds: {{ int .Values.progressDeadlineSeconds }}
  strategy: # a new worker has caught up before an old one stops
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
        streamwood/predicts: {{ $predicts | quote }}
      annotations:
        checksum/settings: {{ include "streamwood.settings" . | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      terminationGracePeriodSeconds: 45 # for the load balancer, and a last snapshot
      enableServiceLinks: false # their variables would look like settings
      automountServiceAccountToken: false
      serviceAccountName: {{ .Values.serviceAccountName | quote }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: {{ printf "%s:%v" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            {{- range $worker.roles }}
            - --role={{ . }}
            {{- end }}
          env:
            - { name: STREAMWOOD_CONFIG, value: /etc/streamwood/settings/streamwood.toml }
            - { name: STREAMWOOD_CACHE_DIR, value: /var/cache/streamwood }
            - { name: STREAMWOOD_METRICS_HOST, value: 0.0.0.0 }
            - { name: STREAMWOOD_METRICS_PORT, value: "9464" }
            {{- if and $predicts .Values.http.enabled }}
            - { name: STREAMWOOD_HTTP_HOST, value: 0.0.0.0 }
            - { name: STREAMWOOD_HTTP_PORT, value: {{ .Values.http.port | quote }} }
            {{- end }}
            {{- range $variable, $reference := .Values.secrets }}
            - name: {{ $variable | quote }}
              valueFrom:
                secretKeyRef: {{ toJson $reference }}
            {{- end }}
          ports:
            - { name: metrics, containerPort: 9464 }
            {{- if and $predicts .Values.http.enabled }}
            - { name: http, containerPort: {{ .Values.http.port }} }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ $worker.resources | default .Values.resources | toJson }}
          securityContext: # not read-only: numba will not use the image's kernels from a folder that it cannot write to
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/streamwood/settings, readOnly: true }
            - { name: cache, mountPath: /var/cache/streamwood }
            {{- range $place, $secret := .Values.secretFolders }}
            - { name: secret-{{ $place }}, mountPath: /etc/streamwood/secrets/{{ $secret }}, readOnly: true }
            {{- end }}
      volumes:
        - name: settings
          configMap: { name: {{ include "streamwood.name" . }}-settings }
        - name: cache
          {{- if and $predicts .Values.cache.storageClass }}
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                storageClassName: {{ .Values.cache.storageClass | quote }}
                resources:
                  requests: { storage: {{ .Values.cache.size }} }
          {{- else }}
          emptyDir: { sizeLimit: {{ .Values.cache.size }} }
          {{- end }}
        {{- range $place, $secret := .Values.secretFolders }}
        - name: secret-{{ $place }}
          secret: { secretName: {{ $secret | quote }}, defaultMode: 0440 }
        {{- end }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "streamwood.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
