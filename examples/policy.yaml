# A policy that uses every key; each is optional. docs/concepts/addresses.md explains them. To try it:
#
#   mooring explain --from examples/multi-nic-inventory.yaml --machine storage-first --policy examples/policy.yaml

prefer: [network=machines, network=workers]
internal: [10.0.0.0/8, 172.16.0.0/12, "!network=storage"]
external: [203.0.113.0/24]
exclude: [10.50.1.200]
families: [ipv4]
publish: interfaces
omit: [ExternalDNS]
trustNodeIPs: [10.50.0.0/24]
learnNetwork: false
moves: {when: paced, budget: 5%, interval: 1m, probe: true}
pools:
  - nodeSelector: role=edge
    prefer: [nic=1]
    publish: primary
    moves: {when: cordoned}
