apiVersion: v2
name: mooring
description: A Kubernetes cloud controller manager for machines with several network interfaces
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
keywords: [cloud-controller-manager, aws, openstack, vsphere, bare-metal]
