{{- if .Values.openShift }}
{{- $name := printf "%s-scc" (include "volgrow.name" .) }}
# A Role, not a ClusterRole: a nudge sends a pod through SCC admission again, which also considers
# the SCCs that the agent may use in that pod's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ include "volgrow.namespace" . }}
  labels:
    {{- include "volgrow.labels" . | nindent 4 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ include "volgrow.namespace" . }}
  labels:
    {{- include "volgrow.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "volgrow.name" . }}
    namespace: {{ include "volgrow.namespace" . }}
{{- end }}
