# InternalIP from IPv6 only. The instance's public IPv4 address stays its ExternalIP.
families: [ipv6, ipv4]
internal: [ipv6]
