Prefer: subnet=storage-a
exclude: 10.1.0.6
families: [ipv6, ipv4]
publish: all
omit: Hostname
pools:
  - nodeSelector: {role: edge}
    prefer: ["nic=52:54:00:ab:cd:01", "!ipv6"]
    families: ipv4
    publish: primary
  - nodeSelector: role in (db, cache)
    internal: ["nic=eno*", "!network=workers"]
    families: ipv4
