{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
{{ include "mooring.metadata" (dict "root" .) }}
spec:
  clusterIP: None
  selector:
    {{- include "mooring.selectorLabels" . | nindent 4 }}
  ports:
    - {name: https, port: {{ include "mooring.port" . }}, targetPort: https, protocol: TCP}
{{- end }}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "mooring.metadata" (dict "root" $ "labels" .labels) }}
spec:
  selector:
    matchLabels:
      {{- include "mooring.selectorLabels" $ | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: {{ .interval }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        {{- toYaml .tlsConfig | nindent 8 }}
{{- end }}
{{- end }}
{{- with .Values.metrics.alerts }}
{{- if .enabled }}
{{- $target := printf "job=%q,namespace=%q" (include "mooring.fullname" $) $.Release.Namespace }}
{{- $rules := $.Files.Get "alerts.yaml" | replace "TARGET" $target | fromYamlArray }}
{{- $names := list }}
{{- range $rules }}{{ $names = append $names .alert }}{{ end }}
{{- range .disabled }}
{{- if not (has . $names) }}
{{- fail (printf "metrics.alerts.disabled has %s, which is no alert. Fix: use %s" . (join ", " $names)) }}
{{- end }}
{{- end }}
{{- $disabled := .disabled | default list }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "mooring.metadata" (dict "root" $ "labels" .labels) }}
spec:
  groups:
    - name: mooring
      rules:
        {{- range $rules }}
        {{- if not (has .alert $disabled) }}
        {{- list . | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
