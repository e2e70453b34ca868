image:
  # Where the nodes find the image: see docs/install.md.
  repository: localhost/volgrow
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:..., used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# As in a pod: [{name: my-registry}]
imagePullSecrets: []

namespace:
  # Where the agent runs. Empty means the release's namespace.
  name: volgrow
  # Create it, with the Pod Security labels that a privileged pod needs.
  create: true

# Kubelet's --root-dir on the nodes.
kubeletRoot: /var/lib/kubelet

# The most that the agent may do: grow, observe or ignore.
policy: grow
# The policy of a StorageClass that has no volgrow.io/policy annotation.
defaultPolicy: grow
# After growing, annotate a pod so that kubelet completes the claim at once.
nudge: true
# Put usage into each claim's report, for `kubectl volgrow status`. It costs a write for each 10 points
# that a claim fills or empties. The metrics have usage either way.
reportUsage: true
# Raise a local PV's capacity to its claim's request once the disk covers it.
expandLocal: false
# Raise the request of a nearly full claim whose class has volgrow.io/auto-limit.
autoGrow: false
# Raise a claim to the size that its StatefulSet declares in size.volgrow.io/TEMPLATE, if its class has
# volgrow.io/statefulset-limit.
statefulSets: false
# Extend the logical volume of a local PV whose class has volgrow.io/lvm-limit. It needs expandLocal,
# and gives the pod the node's PID namespace: see docs/lvm.md.
growLvm: false
# Trust that the nodes' kernels have the ext4 resize fixes that their version numbers lack.
assumeBackports: false

hostRoot:
  # Mount the node's / read-only, to find the files behind loop devices.
  enabled: false
multipath:
  # Mount the node's /run, to reach multipathd through /run/multipathd.socket.
  socket: false
# Use the node's network namespace, to reach a multipathd that has only an abstract socket.
hostNetwork: false

admissionPolicies:
  # Confine the agent's writes with ValidatingAdmissionPolicies: see docs/security.md.
  enabled: true
  # With autoGrow or statefulSets: the largest size that a node's token may request for a PVC.
  maxRequest: 16Ti
  # If any are listed, it may raise PVCs only in these StorageClasses.
  storageClasses: []

# Keep a PVC's raised size when an older manifest is applied, with a MutatingAdmissionPolicy that outlives the
# release: see docs/guides/gitops.md. auto installs it where the API has that kind; `helm template` needs true.
keepRaisedSize: auto

# On OpenShift: lets the agent's pod, and no other, use the privileged SCC.
openShift: false

# Serves /livez, /readyz and /metrics.
listen:
  address: 0.0.0.0
  port: 9808
  # With the address 0.0.0.0, listen on IPv6 too.
  ipv6: true

# See docs/monitoring.md. The labels are for your Prometheus's or Grafana's selectors.
monitoring:
  podMonitor:
    enabled: false
    labels: {}
  rules:
    enabled: false
    labels: {}
    # Where your copy of docs/ is, for each alert's runbook_url.
    docsUrl: docs
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

log:
  # text or json
  format: text
  level: info

extraArgs: []

resources:
  requests:
    cpu: 10m
    memory: 32Mi
  # No CPU limit: a throttled agent would hold a filesystem's resize lock for longer.
  limits:
    memory: 256Mi

priorityClassName: system-node-critical
# Give the namespace a ResourceQuota for a system-* priority class. GKE creates no such pod without one.
priorityClassQuota: true
nodeSelector:
  kubernetes.io/os: linux
# Fargate and virtual nodes are always left out, since no DaemonSet can run there.
affinity: {}
# Volumes are mounted on tainted nodes too.
tolerations:
  - operator: Exists
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%
# For example {type: spc_t}.
seLinuxOptions: {}
podAnnotations: {}
podLabels: {}
