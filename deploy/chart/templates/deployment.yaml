{{- include "mooring.checks" . }}
{{- $configKey := include "mooring.configKey" . -}}
apiVersion: apps/v1
kind: Deployment
{{ include "mooring.metadata" (dict "root" .) }}
spec:
  replicas: {{ include "mooring.replicas" . }}
  selector:
    matchLabels:
      {{- include "mooring.selectorLabels" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      {{- /* A new pod cannot start on a Node until the old one has let go of the port. */}}
      maxSurge: 0
      maxUnavailable: {{ include "mooring.maxUnavailable" . }}
      {{- else }}
      maxSurge: 1
      maxUnavailable: {{ .Values.maxUnavailable | default 0 | int }}
      {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "mooring.selectorLabels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "mooring.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      hostNetwork: {{ .Values.hostNetwork }}
      dnsPolicy: {{ .Values.dnsPolicy }}
      {{- range $key := list "priorityClassName" "imagePullSecrets" "hostAliases" "nodeSelector" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      tolerations:
        {{- concat (.Values.tolerations | default list) (.Values.extraTolerations | default list) | toYaml | nindent 8 }}
      affinity:
        {{- $affinity := .Values.affinity | default dict }}
        {{- if and .Values.controlPlaneOnly (not $affinity.nodeAffinity) }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        {{- end }}
        {{- if not $affinity.podAntiAffinity }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "mooring.selectorLabels" . | nindent 20 }}
        {{- end }}
        {{- range $key, $value := $affinity }}
        {{- with $value }}
        {{- dict $key . | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: mooring
          image: {{ include "mooring.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --cloud-provider={{ .Values.provider }}
            {{- with $configKey }}
            - {{ printf "--cloud-config=%s/%s" (trimSuffix "/" $.Values.cloudConfig.mountPath) . | quote }}
            {{- end }}
            - --policy=/etc/mooring/policy/policy.yaml
            - --controllers={{ include "mooring.controllers" . }}
            - {{ print "--cluster-name=" .Values.clusterName | quote }}
            {{- with (.Values.routes).clusterCIDR }}
            - {{ print "--cluster-cidr=" . | quote }}
            {{- end }}
            {{- with (.Values.routes).period }}
            - --route-reconciliation-period={{ . }}
            {{- end }}
            {{- if .Values.instanceTags }}
            - --resources=instance
            {{- range $key, $value := .Values.instanceTags }}
            - {{ printf "--tags=%s=%s" $key $value | replace "$(" "$$(" | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.managedNodes }}
            - {{ print "--node-selector=" . | quote }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            - --leader-elect=false
            {{- else }}
            - --leader-elect=true
            - --leader-elect-resource-name={{ include "mooring.lease" . }}
            - --leader-elect-resource-namespace={{ .Values.leaderElection.namespace }}
            {{- end }}
            - {{ print "--bind-address=" (include "mooring.bindAddress" .) | quote }}
            - --secure-port={{ include "mooring.port" . }}
            - --logging-format={{ .Values.log.format }}
            - --v={{ .Values.log.level }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- if or .Values.apiServer.host .Values.extraEnv }}
          env:
            {{- with .Values.apiServer.host }}
            - {name: KUBERNETES_SERVICE_HOST, value: {{ quote . }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ quote $.Values.apiServer.port }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          {{- with .Values.extraEnvFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: https
              containerPort: {{ include "mooring.port" . }}
              protocol: TCP
          startupProbe:
            {{- include "mooring.probe" (dict "root" . "path" "/livez") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            {{- include "mooring.probe" (dict "root" . "path" "/livez") | nindent 12 }}
          readinessProbe:
            {{- include "mooring.probe" (dict "root" . "path" "/readyz") | nindent 12 }}
            periodSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          {{- /* Whole directories: the kubelet never updates a file that is mounted by subPath. */}}
          volumeMounts:
            - {name: policy, mountPath: /etc/mooring/policy, readOnly: true}
            {{- if $configKey }}
            - {name: cloud-config, mountPath: {{ quote .Values.cloudConfig.mountPath }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: policy
          configMap:
            name: {{ include "mooring.fullname" . }}-policy
        {{- if $configKey }}
        {{- $own := print (include "mooring.fullname" .) "-cloud" }}
        {{- with .Values.cloudConfig }}
        - name: cloud-config
          {{- if or .existingConfigMap (and .inline (eq $.Values.provider "metal")) }}
          configMap:
            name: {{ .existingConfigMap | default $own | quote }}
          {{- else }}
          secret:
            secretName: {{ .existingSecret | default $own | quote }}
          {{- end }}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
