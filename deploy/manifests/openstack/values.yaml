# The chart's values that mooring.yaml is made from.
provider: openstack
image: {repository: localhost/mooring}
cloudConfig: {existingSecret: cloud-config}
