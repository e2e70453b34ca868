# Rendered from deploy/chart by scripts/manifest. Change the chart, not this file.
---
# Source: volgrow/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: volgrow
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged

---
# Source: volgrow/templates/quota.yaml
# It is there to exist, not to limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: volgrow-priority-class
  namespace: volgrow
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical]

---
# Source: volgrow/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: volgrow
  namespace: volgrow
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
---
# Source: volgrow/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: volgrow
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  # The report.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # The nudge.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
# Source: volgrow/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: volgrow
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: volgrow
subjects:
  - kind: ServiceAccount
    name: volgrow
    namespace: volgrow

---
# Source: volgrow/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: volgrow
  namespace: volgrow
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
  annotations:
    volgrow.io/request-bounds: '{"maxRequest":"16Ti","storageClasses":[]}'
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: volgrow
      app.kubernetes.io/instance: "volgrow"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: volgrow
        app.kubernetes.io/instance: "volgrow"
        app.kubernetes.io/version: "0.3.0"
      annotations:
        volgrow.io/agent-settings: '{"autoGrow":false,"defaultPolicy":"grow","expandLocal":false,"growLvm":false,"ipv4Only":false,"nudge":true,"policy":"grow","statefulSets":false}'
    spec:
      serviceAccountName: volgrow
      # A Service named volgrow would otherwise set VOLGROW_* variables, which are flags.
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      containers:
        - name: agent
          image: "localhost/volgrow:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - "--kubelet-root=/var/lib/kubelet"
            - "--listen=0.0.0.0:9808"
            - --listen-ipv6
            - --policy=grow
            - --default-policy=grow
            - --log-format=text
            - "--log-level=info"
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: 9808
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          # The default path would create a file in the node's /dev.
          terminationMessagePath: /termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: kubelet-root
              mountPath: "/var/lib/kubelet"
              mountPropagation: HostToContainer
            # A container's own /dev never shows disks that are attached later.
            - name: dev
              mountPath: /dev
            # Under some runtimes a pod with its own network has a read-only /sys, even when privileged.
            - name: sys
              mountPath: /sys
      volumes:
        - name: kubelet-root
          hostPath:
            path: "/var/lib/kubelet"
            type: Directory
        - name: dev
          hostPath:
            path: /dev
            type: Directory
        - name: sys
          hostPath:
            path: /sys
            type: Directory

---
# Source: volgrow/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volgrow-pods
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: written-by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:volgrow:volgrow'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: writable
      expression: '["volgrow.io/nudge"]'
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
    - message: volgrow may change no annotation but volgrow.io/nudge
      expression: >-
        variables.after.all(key, key in variables.writable || key in variables.before) &&
        variables.before.all(key, key in variables.writable ||
        (key in variables.after && variables.after[key] == variables.before[key]))
    - message: volgrow may write only to pods on its own node
      expression: oldObject.spec.?nodeName.orValue('') == variables.node
    - message: volgrow may not change a pod's spec
      expression: object.spec == oldObject.spec
---
# Source: volgrow/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volgrow-persistentvolumeclaims
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [persistentvolumeclaims]
  matchConditions:
    - name: written-by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:volgrow:volgrow'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: writable
      expression: '["volgrow.io/state","volgrow.io/reason","volgrow.io/message","volgrow.io/report"]'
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
    - message: volgrow may change no annotation but volgrow.io/state, volgrow.io/reason, volgrow.io/message, volgrow.io/report
      expression: >-
        variables.after.all(key, key in variables.writable || key in variables.before) &&
        variables.before.all(key, key in variables.writable ||
        (key in variables.after && variables.after[key] == variables.before[key]))
    - message: volgrow may not change a claim's spec
      expression: object.spec == oldObject.spec
---
# Source: volgrow/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volgrow-persistentvolumes
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [persistentvolumes]
  matchConditions:
    - name: written-by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:volgrow:volgrow'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: writable
      expression: '[]'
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
    - message: volgrow may change no annotation
      expression: >-
        variables.after.all(key, key in variables.writable || key in variables.before) &&
        variables.before.all(key, key in variables.writable ||
        (key in variables.after && variables.after[key] == variables.before[key]))
    - message: volgrow may write only to local volumes
      expression: has(oldObject.spec.local)
    - message: >-
        volgrow may write only to volumes pinned to its own node: each node affinity term must give
        the node's name as kubernetes.io/hostname or metadata.name
      expression: >-
        oldObject.spec.?nodeAffinity.required.nodeSelectorTerms.orValue([]).size() > 0 &&
        oldObject.spec.nodeAffinity.required.nodeSelectorTerms.all(term,
        term.?matchExpressions.orValue([]).exists(rule, rule.key == 'kubernetes.io/hostname' &&
        rule.operator == 'In' && rule.values == [variables.node]) ||
        term.?matchFields.orValue([]).exists(rule, rule.key == 'metadata.name' &&
        rule.operator == 'In' && rule.values == [variables.node]))
    - message: volgrow may change nothing in a volume's spec but its capacity
      expression: >-
        dyn(object.spec).all(field, field in dyn(oldObject.spec)) &&
        dyn(oldObject.spec).all(field, field == 'capacity' ||
        (field in dyn(object.spec) && dyn(object.spec)[field] == dyn(oldObject.spec)[field]))
    - message: volgrow may not lower a volume's capacity
      expression: >-
        !quantity(dyn(object.spec).capacity.storage).isLessThan(quantity(dyn(oldObject.spec).capacity.storage))

---
# Source: volgrow/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volgrow-pods
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: volgrow-pods
  validationActions: [Deny]
---
# Source: volgrow/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volgrow-persistentvolumeclaims
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: volgrow-persistentvolumeclaims
  validationActions: [Deny]
---
# Source: volgrow/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volgrow-persistentvolumes
  labels:
    app.kubernetes.io/name: volgrow
    app.kubernetes.io/instance: "volgrow"
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: volgrow-persistentvolumes
  validationActions: [Deny]
