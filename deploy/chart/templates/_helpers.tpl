{{- define "mooring.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* Short enough to take a suffix and stay a DNS label. */}}
{{- define "mooring.fullname" -}}
{{- $name := include "mooring.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "mooring.selectorLabels" -}}
app.kubernetes.io/name: {{ include "mooring.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mooring.labels" -}}
{{ include "mooring.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the root, and optionally a suffix for the name, a namespace ("" for none) and more labels. */}}
{{- define "mooring.metadata" -}}
metadata:
  name: {{ list (include "mooring.fullname" .root) .suffix | compact | join "-" | quote }}
  {{- with hasKey . "namespace" | ternary .namespace .root.Release.Namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- merge dict (.labels | default dict) (include "mooring.labels" .root | fromYaml) | toYaml | nindent 4 }}
{{- end }}

{{- define "mooring.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "mooring.fullname" .) }}
{{- end }}

{{- define "mooring.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Separated by commas. The stock jobs that Mooring lacks are named so that it checks that nothing relies on them. */}}
{{- define "mooring.controllers" -}}
{{- $default := list "cloud-node" "cloud-node-lifecycle" }}
{{- if not (or .Values.besideStock (eq .Values.provider "metal")) }}
{{- $default = concat $default (list "service" "route") }}
{{- end }}
{{- if .Values.instanceTags }}
{{- $default = append $default "tagging" }}
{{- end }}
{{- .Values.controllers | default $default | join "," }}
{{- end }}

{{- define "mooring.lease" -}}
{{- $default := .Values.besideStock | ternary (include "mooring.fullname" .) "cloud-controller-manager" }}
{{- .Values.leaderElection.leaseName | default $default }}
{{- end }}

{{- define "mooring.port" -}}
{{ .Values.port | default (.Values.dryRun | ternary 10269 (.Values.besideStock | ternary 10268 10258)) | int }}
{{- end }}

{{- define "mooring.bindAddress" -}}
{{- $private := and .Values.hostNetwork (not .Values.metrics.enabled) }}
{{- .Values.bindAddress | default ($private | ternary "127.0.0.1" "0.0.0.0") }}
{{- end }}

{{- define "mooring.replicas" -}}
{{ .Values.dryRun | ternary (min 1 .Values.replicas) .Values.replicas | int }}
{{- end }}

{{/* Empty if there is no cloud config. */}}
{{- define "mooring.configKey" -}}
{{- with .Values.cloudConfig }}
{{- if or .inline .existingSecret .existingConfigMap }}
{{- .key | default (get (dict "vsphere" "vsphere.conf" "metal" "inventory.yaml") $.Values.provider) | default "cloud.conf" }}
{{- end }}
{{- end }}
{{- end }}

{{/*
With more replicas than Nodes, one stays Pending on the host port and uses up an allowance of 1.
Under `helm template` no Node is seen. An upgrade that waits is then better than one that stops every replica.
*/}}
{{- define "mooring.maxUnavailable" -}}
{{- $nodes := list }}
{{- if not .Values.maxUnavailable }}{{ $nodes = (lookup "v1" "Node" "" "").items }}{{ end }}
{{- if .Values.maxUnavailable }}
{{- int .Values.maxUnavailable }}
{{- else if not $nodes }}
{{- 1 }}
{{- else }}
{{- $fitting := 0 }}
{{- if not .Values.affinity }}
{{- range $nodes }}
{{- $labels := .metadata.labels | default dict }}
{{- $fits := not (dig "spec" "unschedulable" false .) }}
{{- $fits = and $fits (or (not $.Values.controlPlaneOnly) (hasKey $labels "node-role.kubernetes.io/control-plane")) }}
{{- range $key, $value := $.Values.nodeSelector }}
{{- $fits = and $fits (hasKey $labels $key) (eq (get $labels $key) $value) }}
{{- end }}
{{- if $fits }}{{ $fitting = add1 $fitting }}{{ end }}
{{- end }}
{{- end }}
{{- ge (int $fitting) (include "mooring.replicas" . | int) | ternary "1" "100%" }}
{{- end }}
{{- end }}

{{/* A pod on an uninitialised Node has no address yet, so the kubelet is told which host to probe. */}}
{{- define "mooring.probe" -}}
{{- $bind := include "mooring.bindAddress" .root -}}
httpGet:
  {{- if .root.Values.hostNetwork }}
  host: {{ get (dict "0.0.0.0" "127.0.0.1" "::" "::1") $bind | default $bind | quote }}
  {{- end }}
  path: {{ .path }}
  port: https
  scheme: HTTPS
timeoutSeconds: 5
{{- end }}
