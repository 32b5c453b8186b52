{{/* Takes the path of a policy or pool, and its keys. A bad selector would keep a new pod from starting. */}}
{{- define "mooring.checks.selectors" -}}
{{- $range := `[0-9]{1,3}(\.[0-9]{1,3}){3}(/(3[0-2]|[12]?[0-9]))?|[0-9a-f]*:[0-9a-f:.]+(/(12[0-8]|1[01][0-9]|[0-9]?[0-9]))?` }}
{{- range $key, $list := pick .keys "prefer" "internal" "external" "exclude" "trustNodeIPs" }}
{{- $named := eq $key "trustNodeIPs" | ternary "" "|ipv[46]|(network|subnet|nic)=[^,]+" }}
{{- range $item := kindIs "slice" $list | ternary $list (list $list) }}
{{- if not $item }}
{{- fail (printf "%s.%s has an empty item. Fix: if it starts with !, quote it, since YAML reads a bare ! as a tag" $.path $key) }}
{{- else if not (regexMatch (printf "(?i)^ *(!?(%s%s)([, ]+|$))+$" $range $named) $item) }}
{{- $forms := empty $named | ternary "" ", ipv4, ipv6, network=NAME, subnet=NAME or nic=N" }}
{{- fail (printf "%s.%s has %q, which is no selector. Fix: write an address or CIDR%s" $.path $key $item $forms) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root. Neither value may be set in vain. */}}
{{- define "mooring.checks.routesAndTags" -}}
{{- $provider := .Values.provider }}
{{- $controllers := include "mooring.controllers" . | splitList "," }}
{{- with (.Values.routes).clusterCIDR }}
{{- $range := `[0-9]{1,3}(\.[0-9]{1,3}){3}/(3[0-2]|[12][0-9]|[1-9])|[0-9a-f]*:[0-9a-f:]+/(12[0-8]|1[01][0-9]|[1-9][0-9]?)` }}
{{- if not (regexMatch (printf "(?i)^ *(%s)( *, *(%s))? *$" $range $range) .) }}
{{- fail (printf "routes.clusterCIDR is %q. Fix: write the pod network as a CIDR, or one of each family with a comma between" .) }}
{{- else if not (has $provider (list "aws" "openstack")) }}
{{- fail (printf "Mooring has no routes for %s. Fix: remove routes.clusterCIDR" $provider) }}
{{- else if not (has "route" $controllers) }}
{{- fail "routes.clusterCIDR is set, but the route controller is off. Fix: name route in controllers" }}
{{- end }}
{{- end }}

{{- $tagging := has "tagging" $controllers }}
{{- if and (or $tagging .Values.instanceTags) (ne $provider "aws") }}
{{- fail "only AWS has a tagging controller. Fix: remove instanceTags, and tagging from controllers" }}
{{- else if and $tagging (not .Values.instanceTags) }}
{{- fail "the tagging controller has no tags. Fix: set instanceTags" }}
{{- else if and .Values.instanceTags (not $tagging) }}
{{- fail "instanceTags is set, but the tagging controller is off. Fix: name tagging in controllers" }}
{{- end }}
{{- range $key, $value := .Values.instanceTags }}
{{- if or (not (trim $key)) (regexMatch "[,=]" $key) (contains "," $value) }}
{{- fail (printf "instanceTags has %q, which --tags cannot carry. Fix: use no comma, and a key without =" $key) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Mistakes that span several values, or that the schema could not put into words. */}}
{{- define "mooring.checks" -}}
{{- $config := .Values.cloudConfig }}
{{- $provider := .Values.provider }}
{{- $controllers := include "mooring.controllers" . | splitList "," }}

{{- if not (regexMatch `^([^/@\s]+/)*[^/:@\s]+$` (.Values.image.repository | default "")) }}
{{- fail "image.repository must name where you pushed the image. Fix: write REGISTRY/NAME, and any tag in image.tag" }}
{{- end }}

{{- $policy := .Values.policy | default dict }}
{{- include "mooring.checks.selectors" (dict "path" "policy" "keys" $policy) }}
{{- range $number, $pool := $policy.pools }}
{{- include "mooring.checks.selectors" (dict "path" (printf "policy.pools[%d]" $number) "keys" $pool) }}
{{- end }}

{{- $sources := list $config.inline $config.existingSecret $config.existingConfigMap | compact | len }}
{{- if gt $sources 1 }}
{{- fail "cloudConfig has more than one source. Fix: keep one of inline, existingSecret and existingConfigMap" }}
{{- end }}
{{- if and (eq $sources 0) (has $provider (list "openstack" "vsphere")) }}
{{- fail (printf "%s needs a cloud config. Fix: set cloudConfig.inline, existingSecret or existingConfigMap" $provider) }}
{{- end }}
{{- if and (eq $sources 0) (eq $provider "metal") (not $policy.trustNodeIPs) }}
{{- fail "metal has no source of addresses. Fix: give an inventory in cloudConfig, or set policy.trustNodeIPs" }}
{{- end }}
{{- if and (kindIs "map" $config.inline) (has $provider (list "aws" "openstack")) }}
{{- fail (printf "cloudConfig.inline is a mapping, but %s reads INI. Fix: give the file's text after `inline: |`" $provider) }}
{{- end }}
{{- if and $config.files (not $config.inline) }}
{{- fail "cloudConfig.files goes only with cloudConfig.inline. Fix: add the files to your own Secret or ConfigMap" }}
{{- end }}
{{- if hasKey ($config.files | default dict) (include "mooring.configKey" .) }}
{{- fail "cloudConfig.files has a file with the config's own name. Fix: rename it, or set cloudConfig.key" }}
{{- end }}

{{- if and .Values.vsphere.secrets (ne $provider "vsphere") }}
{{- fail (printf "vsphere.secrets is set, but the provider is %s. Fix: remove it" $provider) }}
{{- end }}
{{- $text := kindIs "map" $config.inline | ternary (toYaml $config.inline) (toString $config.inline) }}
{{- $namesSecret := regexMatch "(?im)^[ \\t]*secret-?name[ \\t]*[=:][ \\t\"']*\\w" $text }}
{{- if and (eq $provider "vsphere") $namesSecret .Values.rbac.create (not .Values.vsphere.secrets) }}
{{- fail "the cloud config names a Secret that Mooring may not read. Fix: list it in vsphere.secrets" }}
{{- end }}

{{- $moves := .Values.policy.moves | default dict }}
{{- if hasKey $moves "interval" }}
{{- $isDuration := regexMatch "^([0-9]+(\\.[0-9]+)?(h|m|s|ms))+$" $moves.interval }}
{{- $start := toDate "2006" "2000" }}
{{- $seconds := sub (dateModify $moves.interval $start | unixEpoch) (unixEpoch $start) }}
{{- if or (not $isDuration) (lt $seconds 1) (gt $seconds 86400) }}
{{- fail (printf "policy.moves.interval is %q. Fix: write a duration from 1s to 24h, such as 90s or 5m" $moves.interval) }}
{{- end }}
{{- end }}

{{- include "mooring.checks.routesAndTags" . }}

{{- if .Values.besideStock }}
{{- if eq (include "mooring.lease" .) "cloud-controller-manager" }}
{{- fail "with besideStock, the stock Lease would let only one of the two run. Fix: set another leaderElection.leaseName" }}
{{- end }}
{{- if and .Values.hostNetwork (eq (include "mooring.port" .) "10258") }}
{{- fail "with besideStock, port 10258 is the stock controller's. Fix: leave port unset" }}
{{- end }}
{{- if and (has "service" $controllers) (not (has $provider (list "aws" "openstack"))) }}
{{- fail (printf "Mooring has no load balancers for %s. Fix: remove service from controllers" $provider) }}
{{- end }}
{{- end }}

{{- range $key := list "serviceMonitor" "alerts" }}
{{- if and (get $.Values.metrics $key).enabled (not $.Values.metrics.enabled) }}
{{- fail (printf "metrics.%s needs metrics to be served. Fix: set metrics.enabled" $key) }}
{{- end }}
{{- end }}
{{- $loopback := regexMatch "^(127\\.|::1$)" (include "mooring.bindAddress" .) }}
{{- if and $loopback (or .Values.metrics.enabled (not .Values.hostNetwork)) }}
{{- fail "bindAddress is loopback, where scrapes or probes cannot reach it. Fix: leave it unset" }}
{{- end }}
{{- if and (not .Values.serviceAccount.create) (not .Values.serviceAccount.name) }}
{{- fail "serviceAccount.create is off. Fix: name an existing one in serviceAccount.name" }}
{{- end }}
{{- if and .Values.rbac.viewer.subjects (not .Values.rbac.viewer.create) }}
{{- fail "rbac.viewer.subjects has no role to be bound to. Fix: set rbac.viewer.create" }}
{{- end }}

{{- /* Rights, probes and mounts follow these values, and would not follow the flags. */}}
{{- $owned := dict
  "cloud-provider" "provider" "cloud-config" "cloudConfig" "policy" "policy" "controllers" "controllers"
  "dry-run" "dryRun" "secure-port" "port" "bind-address" "bindAddress" "leader-elect" "leaderElection"
  "leader-elect-resource-name" "leaderElection.leaseName" "leader-elect-resource-namespace" "leaderElection.namespace" }}
{{- range .Values.extraArgs }}
{{- $flag := splitList "=" . | first | replace "_" "-" | trimAll "-" }}
{{- with get $owned $flag }}
{{- fail (printf "extraArgs has --%s, which the chart sets. Fix: use the value %s" $flag .) }}
{{- end }}
{{- end }}
{{- end }}
