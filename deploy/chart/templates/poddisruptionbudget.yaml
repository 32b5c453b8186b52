{{- if and .Values.podDisruptionBudget.enabled (gt (include "mooring.replicas" . | int) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "mooring.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "mooring.selectorLabels" . | nindent 6 }}
{{- end }}
