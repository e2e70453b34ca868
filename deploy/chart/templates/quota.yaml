{{- if and .Values.priorityClassQuota (hasPrefix "system-" (toString .Values.priorityClassName)) }}
# It is there to exist, not to limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "volgrow.name" . }}-priority-class
  namespace: {{ include "volgrow.namespace" . }}
  labels:
    {{- include "volgrow.labels" . | nindent 4 }}
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ .Values.priorityClassName }}]
{{- end }}
