zone: a
machines:
  - name: gorse
    providerID: metal3://gorse
    systemUUID: 4210C0DE-5eed-4ab1-8000-000000000001
    labels: {example.com/rack: r1}
    hostname: gorse
    internalDNS: [a.example, b.example]
    nics:
      - {name: eth0, mac: "52:54:00:00:00:01", network: public, public: 203.0.113.30}
      - subnet: s
        cni: false
        addresses:
          - 10.33.0.30/24, 2001:db8::30/64
          - {address: 10.33.0.31, primary: true, origin: dhcp}
