# The chart's values that mooring.yaml is made from.
provider: aws
image: {repository: localhost/mooring}
