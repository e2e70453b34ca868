{{- if .Values.namespace.create }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "volgrow.namespace" . }}
  labels:
    {{- include "volgrow.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
  {{- if .Values.openShift }}
  annotations:
    # Otherwise the cluster's default node selector would keep the agent off some nodes.
    openshift.io/node-selector: ""
  {{- end }}
{{- end }}
