# Made from deploy/chart by `cargo xtask manifests`. Change it with a kustomization, and not here.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "mooring"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "mooring"
      app.kubernetes.io/instance: "mooring"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "mooring"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: "mooring"
    app.kubernetes.io/instance: "mooring"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "mooring-policy"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
data:
  policy.yaml: |
    {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "mooring"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # To report the Services that need a load balancer, which Mooring lacks for this provider.
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "mooring"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "mooring"
subjects:
  - kind: ServiceAccount
    name: mooring
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "mooring-lease"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
rules:
  # RBAC cannot limit create to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["cloud-controller-manager"], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "mooring-endpoint"
  namespace: "kube-public"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
rules:
  # To tell the API server's virtual address from a Node's own.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "mooring-secrets"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: ["vsphere-cloud-secret"], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "mooring-lease"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "mooring-lease"
subjects:
  - kind: ServiceAccount
    name: mooring
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "mooring-endpoint"
  namespace: "kube-public"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "mooring-endpoint"
subjects:
  - kind: ServiceAccount
    name: mooring
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "mooring-secrets"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "mooring-secrets"
subjects:
  - kind: ServiceAccount
    name: mooring
    namespace: kube-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "mooring"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: mooring
    app.kubernetes.io/name: mooring
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: "mooring"
      app.kubernetes.io/instance: "mooring"
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: mooring
        app.kubernetes.io/name: mooring
    spec:
      serviceAccountName: "mooring"
      automountServiceAccountToken: true
      enableServiceLinks: false
      hostNetwork: true
      dnsPolicy: Default
      priorityClassName: system-cluster-critical
      tolerations:
        - key: node.cloudprovider.kubernetes.io/uninitialized
          operator: Exists
        - key: node.cluster.x-k8s.io/uninitialized
          operator: Exists
        - key: node.kubernetes.io/not-ready
          operator: Exists
        - key: node.kubernetes.io/network-unavailable
          operator: Exists
        - key: node.cilium.io/agent-not-ready
          operator: Exists
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: node-role.kubernetes.io/master
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: "mooring"
                    app.kubernetes.io/instance: "mooring"
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: mooring
          image: "localhost/mooring:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - --cloud-provider=vsphere
            - "--cloud-config=/etc/mooring/cloud/vsphere.conf"
            - --policy=/etc/mooring/policy/policy.yaml
            - --controllers=cloud-node,cloud-node-lifecycle,service,route
            - "--cluster-name=kubernetes"
            - --leader-elect=true
            - --leader-elect-resource-name=cloud-controller-manager
            - --leader-elect-resource-namespace=kube-system
            - "--bind-address=127.0.0.1"
            - --secure-port=10258
            - --logging-format=text
            - --v=0
          ports:
            - name: https
              containerPort: 10258
              protocol: TCP
          startupProbe:
            httpGet:
              host: "127.0.0.1"
              path: /livez
              port: https
              scheme: HTTPS
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              host: "127.0.0.1"
              path: /livez
              port: https
              scheme: HTTPS
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              host: "127.0.0.1"
              path: /readyz
              port: https
              scheme: HTTPS
            timeoutSeconds: 5
            periodSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: policy, mountPath: /etc/mooring/policy, readOnly: true}
            - {name: cloud-config, mountPath: "/etc/mooring/cloud", readOnly: true}
      volumes:
        - name: policy
          configMap:
            name: mooring-policy
        - name: cloud-config
          secret:
            secretName: "cloud-config"
