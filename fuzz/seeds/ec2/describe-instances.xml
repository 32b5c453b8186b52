<?xml version="1.0" encoding="UTF-8"?>
<DescribeInstancesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><reservationSet><item><instancesSet><item>
<instanceId>i-0a1b2c3d</instanceId><instanceState><name>running</name></instanceState>
<placement><availabilityZone>us-east-1a</availabilityZone></placement><vpcId>vpc-1</vpcId>
<privateDnsName>ip-10-0-1-97.ec2.internal</privateDnsName><dnsName/><privateIpAddress>10.0.1.97</privateIpAddress>
<tagSet><item><key>kubernetes.io/cluster/a</key><value>R&amp;D&#33;<![CDATA[<x>]]><!-- note --></value></item></tagSet>
<networkInterfaceSet><item><networkInterfaceId>eni-1</networkInterfaceId><description>aws-K8S-i</description>
<status>in-use</status><attachment><deviceIndex>0</deviceIndex><status>attached</status></attachment>
<privateIpAddressesSet><item><privateIpAddress>10.0.1.97</privateIpAddress><primary>true</primary>
<association><publicIp>192.0.2.74</publicIp></association></item></privateIpAddressesSet>
<ipv6AddressesSet><item><ipv6Address>2001:db8::4</ipv6Address><isPrimaryIpv6>true</isPrimaryIpv6></item></ipv6AddressesSet>
<ipv4PrefixSet><item><ipv4Prefix>10.0.2.0/28</ipv4Prefix></item></ipv4PrefixSet></item></networkInterfaceSet></item>
<item><instanceId>i-2</instanceId><instanceState><name>terminated</name></instanceState></item>
</instancesSet></item></reservationSet><nextToken>t</nextToken></DescribeInstancesResponse>
