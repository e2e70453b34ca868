{{- $group := "admissionregistration.k8s.io" }}
{{- $served := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "%s/%s/MutatingAdmissionPolicy" $group .) }}
{{- $served = . }}
{{- end }}
{{- end }}
{{- $apiVersion := printf "%s/%s" $group ($served | default "v1") }}
{{- /* An upgrade with --reuse-values may lack the value. */}}
{{- $wanted := toString .Values.keepRaisedSize }}
{{- $installs := or (eq $wanted "true") (and $served (ne $wanted "false")) }}
{{- /* One serves the whole cluster, so a second release uses the first's. */}}
{{- $name := "volgrow-keep-raised-size" }}
{{- if and $installs $served }}
{{- $theirs := dig "metadata" "annotations" dict (lookup $apiVersion "MutatingAdmissionPolicy" "" $name) }}
{{- $owner := list (get $theirs "meta.helm.sh/release-namespace") (get $theirs "meta.helm.sh/release-name") | join "/" }}
{{- $installs = has $owner (list "/" (printf "%s/%s" .Release.Namespace .Release.Name)) }}
{{- end }}
{{- define "volgrow.keptMetadata" }}
  name: volgrow-keep-raised-size
  labels:
    {{- include "volgrow.labels" . | nindent 4 }}
  # Raised PVCs need it after volgrow has gone. `kubectl volgrow cleanup` removes it.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
{{- if $installs }}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "volgrow.keptMetadata" . }}
spec:
  policyName: {{ $name }}
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "volgrow.keptMetadata" . }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [persistentvolumeclaims]
  matchConditions:
    - name: raised-by-volgrow
      expression: >-
        object.metadata.?annotations[?'volgrow.io/raised-from'].hasValue() ||
        oldObject.metadata.?annotations[?'volgrow.io/raised-from'].hasValue() ||
        oldObject.metadata.?annotations[?'volgrow.io/auto-last-request'].hasValue()
    - name: bound
      expression: oldObject.?status.capacity.storage.hasValue()
  variables:
    - name: wanted
      expression: string(object.spec.resources.requests.storage)
    - name: present
      expression: string(oldObject.spec.resources.requests.storage)
    - name: change
      expression: quantity(variables.wanted).compareTo(quantity(variables.present))
    # Kubernetes lets a request that has failed be lowered, but not to the volume's size.
    - name: refused
      expression: >-
        variables.change < 0 && !quantity(variables.wanted).isGreaterThan(quantity(string(oldObject.status.capacity.storage)))
    - name: manager
      expression: request.?options.fieldManager.orValue('')
    # Whether the size in this update comes from a manifest: only who writes the whole PVC has its access
    # modes. A size that equals the present one can be told from no size at all only in a server-side apply.
    - name: declares
      expression: >-
        object.metadata.?managedFields.orValue([]).exists(entry,
        entry.?manager.orValue('') == variables.manager && entry.?fieldsV1[?'f:spec'][?'f:accessModes'].hasValue() &&
        (variables.change > 0 || entry.?operation.orValue('') == 'Apply' &&
        entry.?fieldsV1[?'f:spec'][?'f:resources'][?'f:requests'][?'f:storage'].hasValue()))
  # The mark follows the manifest, so that `kubectl volgrow drift` knows when that has caught up. It is all
  # one mutation, since a second would see the request that the first has put back.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (variables.refused ? [JSONPatch{op: 'replace', path: '/spec/resources/requests/storage', value: variables.present}] : []) +
          (!variables.refused && !variables.declares ? [] : has(object.metadata.annotations)
          ? [JSONPatch{op: 'add', path: '/metadata/annotations/volgrow.io~1raised-from', value: variables.wanted}]
          : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {'volgrow.io/raised-from': variables.wanted}}])
{{- end }}
