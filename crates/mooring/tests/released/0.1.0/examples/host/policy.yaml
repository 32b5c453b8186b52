# One file for both `mooring node-ip` on each host and the metal provider with no inventory.
internal: [10.33.0.0/24, "2001:db8:33::/64"]
families: [ipv4, ipv6]
trustNodeIPs: [10.33.0.0/24, "2001:db8:33::/64"]
