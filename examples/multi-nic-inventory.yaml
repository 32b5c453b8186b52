# Five machines on which a cloud controller can give a Node the wrong address, written as a bare-metal inventory.
# `cargo demo` runs the controller on them. Without a cluster:
#
#   mooring explain --from examples/multi-nic-inventory.yaml --machine storage-first --node-ip 10.1.0.5
#
# NICs are listed in attach order.
machines:
  # The CNI has attached a second interface, which a cloud's API may list first.
  - name: cni-interface
    nics:
      - {name: eth0, network: vpc, addresses: [10.0.1.97/24]}
      - {name: eth1, network: vpc, addresses: [10.0.1.150/24], cni: true}

  # The kubelet's --node-ip is 10.0.16.7, which is on the second interface.
  - name: second-nic
    nics:
      - {name: eth0, network: vpc, addresses: [10.0.15.49/24]}
      - {name: eth1, network: vpc, addresses: [10.0.16.7/24]}

  # The API server cannot reach the second network.
  - name: two-networks
    nics:
      - {name: eth0, network: workers, addresses: [10.1.0.34/24]}
      - {name: eth1, network: provider, addresses: [10.128.0.34/24]}

  # The API server's floating address is listed ahead of the machine's own. --node-ip is 10.50.1.4.
  - name: floating-vip
    nics:
      - {name: eth0, network: vm-net, addresses: [10.50.1.200/32, 10.50.1.4/24]}

  # --node-ip is 10.1.0.5. Some operators want the other networks published too, and some do not.
  - name: storage-first
    nics:
      - {name: eth0, network: storage, addresses: [172.20.0.5/24]}
      - {name: eth1, network: machines, addresses: [10.1.0.5/24], public: [203.0.113.5]}
      - {name: eth2, network: backup, addresses: [172.21.0.5/24]}
