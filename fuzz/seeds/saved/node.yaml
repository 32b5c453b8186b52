apiVersion: v1
kind: List
items:
- kind: Node
  metadata: &m
    name: a
  spec: {}
  status:
    addresses:
    - {type: InternalIP, address: 10.0.0.1}
