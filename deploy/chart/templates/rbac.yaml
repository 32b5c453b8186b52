{{- if .Values.rbac.create }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "mooring.serviceAccount" .) "namespace" .Release.Namespace }}
{{- $ours := dict "root" . "subjects" (list $account) }}
{{- include "mooring.role" (merge (dict "namespace" "" "rules" (include "mooring.rules.controller" .)) $ours) }}

{{- if not .Values.dryRun }}
{{- $rules := include "mooring.rules.lease" . }}
{{- include "mooring.role" (merge (dict "suffix" "lease" "namespace" .Values.leaderElection.namespace "rules" $rules) $ours) }}
{{- end }}

{{- if include "mooring.controllers" . | splitList "," | has "cloud-node" }}
{{- $rules := include "mooring.rules.clusterInfo" . }}
{{- include "mooring.role" (merge (dict "suffix" "endpoint" "namespace" "kube-public" "rules" $rules) $ours) }}
{{- end }}

{{- if .Values.metrics.enabled }}
{{- $rules := include "mooring.rules.clientCa" . }}
{{- include "mooring.role" (merge (dict "suffix" "metrics" "namespace" "kube-system" "rules" $rules) $ours) }}
{{- end }}

{{- $secrets := dict }}
{{- range .Values.vsphere.secrets }}
{{- $_ := append (get $secrets .namespace | default list) .name | set $secrets .namespace }}
{{- end }}
{{- range $namespace, $names := $secrets }}
{{- $rules := include "mooring.rules.secrets" $names }}
{{- include "mooring.role" (merge (dict "suffix" "secrets" "namespace" $namespace "rules" $rules) $ours) }}
{{- end }}
{{- end }}

{{- if .Values.rbac.viewer.create }}
{{- $rules := include "mooring.rules.viewer" . }}
{{- include "mooring.role" (dict "root" . "suffix" "viewer" "namespace" "" "rules" $rules "subjects" .Values.rbac.viewer.subjects) }}
{{- end }}
