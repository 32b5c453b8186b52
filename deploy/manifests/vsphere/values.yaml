# The chart's values that mooring.yaml is made from.
provider: vsphere
image: {repository: localhost/mooring}
cloudConfig: {existingSecret: cloud-config}
vsphere:
  secrets: [{name: vsphere-cloud-secret, namespace: kube-system}]
