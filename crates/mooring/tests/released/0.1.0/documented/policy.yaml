prefer: [network=workers]
exclude: [10.30.0.5]
pools:
  - nodeSelector: role=edge
    prefer: [nic=1]
    external: [203.0.113.0/24]
