region: ams                    # default for every machine; so is a top-level zone
machines:
  - name: gorse                # the Node's name
    zone: rack-4
    type: r650
    nics:                      # in order: the first leads unless a pin or the policy says otherwise
      - name: eno1
        network: uplink
        addresses: [203.0.113.30/24]
      - name: eno2
        network: cluster
        addresses:
          - 10.33.0.30/24
          - {address: "2001:db8:33::30/64", origin: static}
