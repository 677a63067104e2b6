{{- define "streamwood.name" -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "streamwood.selector" -}}
app.kubernetes.io/name: streamwood
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "streamwood.labels" -}}
{{ include "streamwood.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "streamwood.settings" -}}
{{- $settings := merge (deepCopy .Values.settings) (dict "name" .Release.Name) }}
{{- range list "brokers" "target" "task" }}
{{- $_ := required (printf "Give settings.%s." .) (get $settings .) }}
{{- end }}
{{- $connections := toJson (pick $settings "kafka" "schema_registry") }}
{{- if or $settings.http_token (regexMatch `(password|secret|user.info|info|key.pem|token)":` $connections) }}
{{- fail "settings holds a secret, and would put it in a ConfigMap. Make a Secret, and name it under secrets." }}
{{- end }}
{{- /* Helm reads every number as a float, and a count of features must be whole. */}}
{{- regexReplaceAll `(?m)^(max_features = ([2-9]|\d\d+))\.0$` (toToml $settings) "${1}" }}
{{- end }}
