{{- define "volgrow.monitoring.metadata" -}}
metadata:
  name: {{ include "volgrow.name" .root }}
  namespace: {{ include "volgrow.namespace" .root }}
  labels:
    {{- include "volgrow.labels" .root | nindent 4 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- with .Values.monitoring }}
{{- if .podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "volgrow.monitoring.metadata" (dict "root" $ "labels" .podMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "volgrow.selector" $ | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: http
      # A volume's namespace is its claim's, not the agent's.
      honorLabels: true
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
{{- end }}
{{- if .rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "volgrow.monitoring.metadata" (dict "root" $ "labels" .rules.labels) }}
spec:
  {{- $rules := $.Files.Get "files/alerts.yaml" | fromYaml }}
  {{- $docs := trimSuffix "/" .rules.docsUrl }}
  {{- range (first $rules.groups).rules }}
  {{- $_ := set .annotations "runbook_url" (print $docs (trimPrefix "docs" .annotations.runbook_url)) }}
  {{- end }}
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "volgrow.monitoring.metadata" (dict "root" $ "labels" .dashboard.labels) }}
data:
  volgrow.json: |
    {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
