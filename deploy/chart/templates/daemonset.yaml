{{- $kubeletRoot := clean .Values.kubeletRoot }}
{{- $address := .Values.listen.address }}
{{- /* The whole directory, because a mounted socket would not survive a restart of multipathd. */}}
{{- $hostDir := ternary "/" (ternary "/run" "" .Values.multipath.socket) .Values.hostRoot.enabled }}
{{- if and .Values.growLvm (not .Values.expandLocal) }}
{{- fail "growLvm serves only local volumes, so it needs expandLocal=true" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "volgrow.name" . }}
  namespace: {{ include "volgrow.namespace" . }}
  labels:
    {{- include "volgrow.labels" . | nindent 4 }}
  {{- if .Values.admissionPolicies.enabled }}
  annotations:
    volgrow.io/request-bounds: {{ include "volgrow.requestBounds" . | squote }}
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "volgrow.selector" . | nindent 6 }}
  updateStrategy:
    {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "volgrow.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        volgrow.io/agent-settings: {{ include "volgrow.agentSettings" . | squote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "volgrow.name" . }}
      # A Service named volgrow would otherwise set VOLGROW_* variables, which are flags.
      enableServiceLinks: false
      {{- if .Values.growLvm }}
      # The node's lvm runs in the namespaces of its first process.
      hostPID: true
      {{- end }}
      {{- range $key := list "hostNetwork" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- if get $.Values $key }}
      {{- pick $.Values $key | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      affinity:
        {{- include "volgrow.affinity" . | nindent 8 }}
      containers:
        - name: agent
          image: {{ include "volgrow.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - {{ printf "--kubelet-root=%s" $kubeletRoot | quote }}
            - {{ printf (ternary "--listen=[%s]:%v" "--listen=%s:%v" (contains ":" $address)) $address .Values.listen.port | quote }}
            {{- if and (eq $address "0.0.0.0") (ne (toString .Values.listen.ipv6) "false") }}
            - --listen-ipv6
            {{- end }}
            - --policy={{ .Values.policy }}
            - --default-policy={{ .Values.defaultPolicy }}
            - --log-format={{ .Values.log.format }}
            - {{ printf "--log-level=%s" .Values.log.level | quote }}
            {{- if not .Values.nudge }}
            - --no-nudge
            {{- end }}
            {{- /* An upgrade with --reuse-values lacks the key, and gets the default. */}}
            {{- if eq (toString .Values.reportUsage) "false" }}
            - --no-usage-reports
            {{- end }}
            {{- if .Values.expandLocal }}
            - --expand-local
            {{- end }}
            {{- if .Values.autoGrow }}
            - --auto-grow
            {{- end }}
            {{- if .Values.statefulSets }}
            - --statefulsets
            {{- end }}
            {{- if .Values.growLvm }}
            - --grow-lvm
            {{- end }}
            {{- if .Values.assumeBackports }}
            - --assume-backports
            {{- end }}
            {{- if $hostDir }}
            - --host-root=/host
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: {{ .Values.listen.port }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- with .Values.seLinuxOptions }}
            seLinuxOptions:
              {{- toYaml . | nindent 14 }}
            {{- end }}
          # The default path would create a file in the node's /dev.
          terminationMessagePath: /termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: kubelet-root
              mountPath: {{ quote $kubeletRoot }}
              mountPropagation: HostToContainer
            # A container's own /dev never shows disks that are attached later.
            - name: dev
              mountPath: /dev
            # Under some runtimes a pod with its own network has a read-only /sys, even when privileged.
            - name: sys
              mountPath: /sys
            {{- if $hostDir }}
            - name: host
              mountPath: {{ printf "/host%s" $hostDir | clean }}
              mountPropagation: HostToContainer
              readOnly: true
            {{- end }}
      volumes:
        - name: kubelet-root
          hostPath:
            path: {{ quote $kubeletRoot }}
            type: Directory
        - name: dev
          hostPath:
            path: /dev
            type: Directory
        - name: sys
          hostPath:
            path: /sys
            type: Directory
        {{- if $hostDir }}
        - name: host
          hostPath:
            path: {{ $hostDir }}
            type: Directory
        {{- end }}
