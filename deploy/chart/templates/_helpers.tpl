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

{{/* The user's affinity, less the nodes on which a DaemonSet's pod would stay pending for ever. */}}
{{- define "volgrow.affinity" -}}
{{- $fargate := dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate") }}
{{- $virtual := dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet") }}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $nodes := $affinity.nodeAffinity | default dict }}
{{- $required := $nodes.requiredDuringSchedulingIgnoredDuringExecution | default dict }}
{{- $terms := $required.nodeSelectorTerms | default (list dict) }}
{{- range $terms }}
{{- /* An empty term of the user's matches no node, and must not come to match all. */}}
{{- if or .matchExpressions .matchFields (not $required.nodeSelectorTerms) }}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) (list $fargate $virtual)) }}
{{- end }}
{{- end }}
{{- $_ := set $nodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) }}
{{- toYaml (set $affinity "nodeAffinity" $nodes) }}
{{- end }}

{{/* What a node's token may request. An upgrade with --reuse-values lacks the keys, and gets the defaults. */}}
{{- define "volgrow.requestBounds" -}}
{{- with .Values.admissionPolicies -}}
{{ dict "maxRequest" (.maxRequest | default "16Ti") "storageClasses" (.storageClasses | default list) | toJson }}
{{- end }}
{{- end }}

{{/* The agent's settings, for the plugin. */}}
{{- define "volgrow.agentSettings" -}}
{{- $settings := pick .Values "policy" "defaultPolicy" "nudge" "expandLocal" "autoGrow" "statefulSets" "growLvm" -}}
{{ set $settings "ipv4Only" (and (eq .Values.listen.address "0.0.0.0") (eq (toString .Values.listen.ipv6) "false")) | toJson }}
{{- end }}
