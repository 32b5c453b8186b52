# The chart's values that mooring.yaml is made from.
provider: metal
image: {repository: localhost/mooring}
cloudConfig: {existingConfigMap: mooring-inventory}
