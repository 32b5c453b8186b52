apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  x509:
    clientCAFile: "{dir}/ca.crt"
serverTLSBootstrap: true
nodeStatusUpdateFrequency: 2s
healthzPort: 0

# The host's cgroups, kernel settings, firewall and disks are not this kubelet's to manage.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins
