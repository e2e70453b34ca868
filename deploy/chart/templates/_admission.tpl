{{/*
A policy and its binding for the agent's updates of one resource. It freezes the metadata but for
.annotations, and leaves `validations` open for the caller to add the rules for the spec.
*/}}
{{- define "volgrow.admission" -}}
{{- $name := printf "%s-%s" (include "volgrow.name" .root) .resource -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "volgrow.labels" .root | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "volgrow.labels" .root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [{{ .resource }}]
  matchConditions:
    - name: written-by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "volgrow.namespace" .root }}:{{ include "volgrow.name" .root }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: writable
      expression: {{ toJson .annotations | squote }}
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - message: volgrow may write only with the token of a pod on a node
      expression: variables.node != ''
    - message: volgrow may not change labels, finalizers, owners or generateName
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName
    - message: volgrow may change no annotation{{ with .annotations }} but {{ join ", " . }}{{ end }}
      expression: >-
        variables.after.all(key, key in variables.writable || key in variables.before) &&
        variables.before.all(key, key in variables.writable ||
        (key in variables.after && variables.after[key] == variables.before[key]))
{{- end }}
