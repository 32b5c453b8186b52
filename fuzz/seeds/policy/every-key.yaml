prefer: [network=workers, "!nic=eth?"]
internal: [10.30.0.0/16, ipv6, subnet=fast]
external: [203.0.113.0/24]
exclude: 10.30.0.6
families: [ipv6, ipv4]
publish: all
omit: [ExternalDNS]
trustNodeIPs: [10.50.0.0/24]
learnNetwork: true
moves: {when: approved, budget: 2.5%, interval: 1m30s, probe: false}
pools:
  - nodeSelector: {matchLabels: {role: edge}}
    prefer: [nic: 1]
    publish: interfaces
    exclude: []
    moves: {when: cordoned}
