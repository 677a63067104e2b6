apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "streamwood.name" . }}-settings
  labels: {{- include "streamwood.labels" . | nindent 4 }}
data:
  streamwood.toml: {{ include "streamwood.settings" . | quote }}
