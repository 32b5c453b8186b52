region: ams
zone: rack-1
machines:
  - name: heath
    providerID: metal://rack-1/7
    systemUUID: 4c4c4544-0042-3510-8052-b4c04f4d4b32
    instanceType: r650
    region: fra
    labels: {example.com/disk: nvme}
    hostname: heath-7
    internalDNS: heath.internal.example.com
    externalDNS: heath.example.com
    nics:
      - name: eno1
        mac: 52-54-00-AB-CD-01
        network: workers
        subnet: workers-a
        public: [203.0.113.7]
        addresses:
          - 10.1.0.6
          - {address: 10.1.0.7/24, primary: true, origin: dhcp}
          - {address: "2001:db8:1::7/64", subnet: workers-six, origin: slaac}
          - {address: 198.51.100.7, public: true}
      - {name: eno2, mac: 5254.00ab.cd02, network: storage, subnet: storage-a, addresses: [172.20.0.7/24]}
      - {name: eno3, cni: true, addresses: [10.244.0.7/24]}
