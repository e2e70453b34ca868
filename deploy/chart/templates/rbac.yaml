{{- $name := include "volgrow.name" . }}
{{- $grows := eq .Values.policy "grow" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ include "volgrow.namespace" . }}
  labels:
    {{- include "volgrow.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "volgrow.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  {{- if .Values.statefulSets }}
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, watch]
  {{- end }}
  # The report.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- if and $grows .Values.nudge }}
  # The nudge.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  {{- if and $grows .Values.expandLocal }}
  # A local PV's capacity.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "volgrow.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ include "volgrow.namespace" . }}
