{{/* A role and its binding. Takes the root, a suffix, a namespace ("" for the cluster), rules as YAML, and subjects. */}}
{{- define "mooring.role" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := include "mooring.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  {{- trim .rules | nindent 2 }}
{{- with .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ ($metadata | fromYaml).metadata.name | quote }}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "mooring.rules.controller" }}
{{- $controllers := include "mooring.controllers" . | splitList "," }}
{{- $isAwsOrOpenStack := has .Values.provider (list "aws" "openstack") }}
{{- $balancers := and $isAwsOrOpenStack (has "service" $controllers) }}
{{- $routes := and $isAwsOrOpenStack (has "route" $controllers) }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
{{- if has "service" $controllers }}
{{- if not $balancers }}
# To report the Services that need a load balancer, which Mooring lacks for this provider.
{{- end }}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
{{- end }}
{{- if .Values.metrics.enabled }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
{{- if not .Values.dryRun }}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- if or (has "cloud-node" $controllers) (has "cloud-node-lifecycle" $controllers) (has "tagging" $controllers) }}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
{{- end }}
{{- if or (has "cloud-node" $controllers) $routes }}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
{{- end }}
{{- if has "cloud-node-lifecycle" $controllers }}
- {apiGroups: [""], resources: [nodes], verbs: [delete]}
{{- end }}
{{- if $balancers }}
# The finalizer and the annotations are written through the status too.
- {apiGroups: [""], resources: [services/status], verbs: [patch]}
{{- end }}
{{- end }}
{{- end }}

{{- define "mooring.rules.clusterInfo" }}
# To tell the API server's virtual address from a Node's own.
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}
{{- end }}

{{- define "mooring.rules.lease" }}
# RBAC cannot limit create to a name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "mooring.lease" . | quote }}], verbs: [get, update]}
{{- end }}

{{- define "mooring.rules.clientCa" }}
# For scrapers that show a client certificate.
- {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get]}
{{- end }}

{{- define "mooring.rules.secrets" }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
{{- end }}

{{- define "mooring.rules.viewer" }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list]}
- {apiGroups: [""], resources: [services], verbs: [get, list]}
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
{{ include "mooring.rules.clusterInfo" . | trim }}
{{- end }}
