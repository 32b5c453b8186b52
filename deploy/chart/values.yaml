# "Stock controller" here means cloud-provider-aws, cloud-provider-openstack or cloud-provider-vsphere.

# Required: aws, openstack, vsphere or metal.
provider: ""

image:
  # Required: where you pushed the image.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The stock controller's config file, or the inventory for metal. Give one of the first three keys.
# OpenStack and vSphere need it. A change is picked up without a restart.
cloudConfig:
  # The file's text. An inventory or a vSphere YAML config may also be a mapping.
  inline: ""
  existingSecret: ""
  existingConfigMap: ""
  # The file's name in the Secret or ConfigMap. Default: cloud.conf, vsphere.conf or inventory.yaml.
  key: ""
  # More files beside an inline config, such as a CA certificate, by name.
  files: {}
  # Where all the keys appear. Match the paths that the config names.
  mountPath: /etc/mooring/cloud

# The address policy, with the keys of the policy file. A change is picked up without a restart, and its key `moves`
# guards the moves that follow.
policy: {}

vsphere:
  # The Secrets that the config names with secret-name and secret-namespace. Mooring may read these and no others.
  secrets: []
  # - {name: vsphere-credentials, namespace: kube-system}

# Run beside a stock controller that keeps some of the jobs. Mooring then has its own Lease and port.
besideStock: false

# Log what would change. One replica runs, with no Lease, its own port and no right to write.
dryRun: false

# Any of cloud-node, cloud-node-lifecycle, service, route and tagging. Default: the first four, or the first two for
# metal and besideStock, and tagging with instanceTags. Mooring refuses to start if the cluster relies on one that it
# lacks for the provider.
controllers: []

# Part of load balancers' names. Keep the stock controller's value.
clusterName: kubernetes

routes:
  # The pod network, such as 10.244.0.0/16 or "10.244.0.0/16,fd00:10:244::/56". It turns routes on. OpenStack also
  # needs router-id in the cloud config. Leave it empty for an overlay network.
  clusterCIDR: ""
  # How often routes are compared with the cloud when no Node changes. Default: 1m.
  period: ""

# AWS: tags for every Node's instance, such as {team: web}.
instanceTags: {}

# A label selector, such as pool=edge. Mooring leaves all other Nodes alone.
managedNodes: ""

log:
  level: 0
  # text or json.
  format: text

leaderElection:
  # Default: the stock controller's cloud-controller-manager, or the release's own name with besideStock.
  leaseName: ""
  namespace: kube-system

# The API server's own address. Set it if kube-proxy, or what replaces it, does not run on uninitialised Nodes.
apiServer:
  host: ""
  port: 6443

# Probes and metrics. Default: the stock controller's 10258, 10268 with besideStock, 10269 with dryRun.
port: null
# Default: 127.0.0.1 on the host's network without metrics, else 0.0.0.0, which covers IPv6 too.
bindAddress: ""

metrics:
  # Serve /metrics to the network, to callers that the API server authorises, and create a Service for it.
  enabled: false
  # These two need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # Mooring's certificate is self-signed, unless extraArgs gives it one.
    tlsConfig:
      insecureSkipVerify: true
  alerts:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []

serviceAccount:
  create: true
  name: ""
  # For IRSA: eks.amazonaws.com/role-arn.
  annotations: {}

rbac:
  create: true
  # A ClusterRole that allows `mooring audit`, `explain`, `plan` and `status`, and whom to bind it to.
  viewer:
    create: false
    subjects: []
    # - {kind: Group, name: operators}

replicas: 2
# How many replicas an upgrade stops at once. Default: 1. If Helm sees the Nodes and cannot find one for every replica,
# it is all of them, because a replica that waits for a free host port would block the upgrade for ever.
maxUnavailable: null
podDisruptionBudget:
  enabled: true

hostNetwork: true
# The Node's own resolver, since cluster DNS cannot start before Mooring has.
dnsPolicy: Default
hostAliases: []
priorityClassName: system-cluster-critical

# Run only on Nodes that have the label node-role.kubernetes.io/control-plane, whatever its value.
controlPlaneOnly: true
nodeSelector: {}
# Each key replaces the chart's own nodeAffinity or podAntiAffinity.
affinity: {}
tolerations:
  - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
  - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists}
  - {key: node.kubernetes.io/not-ready, operator: Exists}
  - {key: node.kubernetes.io/network-unavailable, operator: Exists}
  - {key: node.cilium.io/agent-not-ready, operator: Exists}
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  - {key: node-role.kubernetes.io/master, operator: Exists}
  - {key: CriticalAddonsOnly, operator: Exists}
extraTolerations: []

resources:
  requests: {cpu: 10m, memory: 32Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
podLabels: {}
# Each as --flag=value.
extraArgs: []
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []

nameOverride: ""
fullnameOverride: ""
