{{- define "volgrow.name" -}}
{{ ternary .Release.Name (printf "%s-volgrow" .Release.Name) (contains "volgrow" .Release.Name) }}
{{- end }}

{{- define "volgrow.namespace" -}}
{{ .Values.namespace.name | default .Release.Namespace }}
{{- end }}

{{- define "volgrow.selector" -}}
app.kubernetes.io/name: volgrow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "volgrow.labels" -}}
{{ include "volgrow.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "volgrow.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}
