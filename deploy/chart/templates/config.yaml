{{- /* Present even when empty, so that a first policy needs no restart either. */ -}}
apiVersion: v1
kind: ConfigMap
{{ include "mooring.metadata" (dict "root" . "suffix" "policy") }}
data:
  policy.yaml: |
    {{- .Values.policy | default dict | toYaml | nindent 4 }}
{{- with .Values.cloudConfig.inline }}
{{- $text := kindIs "map" . | ternary (toYaml .) . }}
{{- $files := merge (dict (include "mooring.configKey" $) $text) ($.Values.cloudConfig.files | default dict) }}
{{- $secret := ne $.Values.provider "metal" }}
---
apiVersion: v1
kind: {{ $secret | ternary "Secret" "ConfigMap" }}
{{ include "mooring.metadata" (dict "root" $ "suffix" "cloud") }}
data:
  {{- range $name, $contents := $files }}
  {{ quote $name }}: {{ $secret | ternary (b64enc $contents) $contents | quote }}
  {{- end }}
{{- end }}
