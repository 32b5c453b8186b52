global:
  secretName: vsphere-cloud-secret
  secretNamespace: kube-system

vcenter:
  main:
    server: vcenter.example.com
    datacenters: [dc1, emea/dc2]
    ipFamily: [ipv4]

nodes:
  # 10.50.1.200 is the API server's floating address.
  excludeInternalNetworkSubnetCidr: 10.50.1.200/32
  excludeExternalNetworkSubnetCidr: 10.50.1.200/32

labels:
  zone: k8s-zone
  region: k8s-region
