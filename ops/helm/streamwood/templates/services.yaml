apiVersion: v1
kind: Service
metadata:
  name: {{ include "streamwood.name" . }}-metrics
  labels:
    {{- include "streamwood.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a worker that is not ready is the one to look at
  selector: {{- include "streamwood.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
{{- if .Values.http.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "streamwood.name" . }}
  labels: {{- include "streamwood.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "streamwood.selector" . | nindent 4 }}
    streamwood/predicts: "true"
  ports:
    - { name: http, port: {{ .Values.http.port }}, targetPort: http }
{{- end }}
