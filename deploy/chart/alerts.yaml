# Prometheus alert rules. The chart fills in the label matchers of its own Service.
- alert: MooringNoLeader
  expr: absent(mooring_leader{TARGET} == 1)
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: No replica of Mooring leads, so new Nodes stay tainted.
    description: Check that its pods run, and who holds its Lease.
- alert: MooringNodesWaiting
  expr: max by (job, namespace) (mooring_nodes_waiting{TARGET}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Nodes are waiting to be initialised.
    description: The Events of each uninitialised Node say what it waits for.
- alert: MooringNodesRefused
  expr: max by (job, namespace) (mooring_nodes_refused{TARGET}) > 0
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: The --node-ip, annotation or policy of a Node cannot be met.
    description: Run mooring audit to find the Node and the fix.
- alert: MooringSecondWriter
  expr: max by (job, namespace) (max_over_time(mooring_nodes_contested{TARGET}[15m])) > 0
  labels: {severity: warning}
  annotations:
    summary: Another program reverts the addresses of Nodes.
    description: Turn off cloud-node in any stock controller, and run each kubelet with --cloud-provider=external.
- alert: MooringMovesHalted
  expr: max by (job, namespace) (mooring_moves_halted{TARGET}) > 0
  labels: {severity: critical}
  annotations:
    summary: A Node turned not Ready after its primary address moved, so further moves are halted.
    description: Its NotReadyAfterMove Event names it. If the move is to blame, revert the policy and run mooring undo.
- alert: MooringMovesHeld
  expr: max by (job, namespace, reason) (mooring_moves_held{TARGET}) > 0
  for: 1h
  labels: {severity: warning}
  annotations:
    summary: Moves of primary addresses have been held for an hour, with the reason {{ $labels.reason }}.
    description: The AddressProblem condition of each Node says what it waits for.
- alert: MooringMovesBurst
  expr: sum by (job, namespace) (increase(mooring_primary_address_changes_total{TARGET}[10m])) > 10
  labels: {severity: warning}
  annotations:
    summary: Over ten primary addresses have moved in ten minutes.
    description: The PrimaryAddressChanged Events give the cause. If it is not meant, revert it and run mooring undo.
- alert: MooringServicesFailing
  expr: max by (job, namespace) (mooring_services_failing{TARGET}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Load balancers of Services keep failing to be brought up to date.
    description: Run mooring audit, or read the Warnings of each Service.
- alert: MooringRoutesFailing
  expr: max by (job, namespace) (mooring_routes_failing{TARGET}) > 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: The routes to the pods of some Nodes cannot be made or put right.
    description: Run mooring audit, or read the FailedToCreateRoute Event of each Node.
- alert: MooringRoutesUnreadable
  expr: max by (job, namespace) (mooring_routes_unreadable{TARGET}) > 0
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: The route tables cannot be read, so new Nodes get no routes.
    description: Routes stay as they are. The leader's log has the cloud's error.
- alert: MooringNodesUntagged
  expr: max by (job, namespace) (mooring_nodes_untagged{TARGET}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The cloud refuses to tag the instances of some Nodes.
    description: The FailedToTagInstance Event of each Node has the cloud's error.
- alert: MooringDeletionsHeld
  expr: max by (job, namespace) (mooring_node_deletions_held{TARGET}) > 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: Mooring keeps Nodes that the cloud cannot find, because it doubts the answer.
    description: Check that the credentials belong to the cluster's own project, account or datacenter.
- alert: MooringMachinesUnseen
  expr: max by (job, namespace) (mooring_machines_unseen{TARGET}) > 0
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: The cloud does not show the machines of most Nodes that are Ready.
    description: Check that the credentials and the region belong to the cluster's own project, account or datacenter.
- alert: MooringServicesUnserved
  expr: max by (job, namespace) (mooring_services_unserved{TARGET}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Services need a load balancer, and Mooring has none for this provider or has not been told to take over.
    description: Run a stock controller for them, and set besideStock. On AWS, pass --take-over-load-balancers instead.
- alert: MooringCloudDataOld
  expr: max by (job, namespace) (mooring_cloud_data_age_seconds{TARGET}) > 900
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: The cloud has not answered a refresh in full for 15 minutes.
    description: Addresses stay as they are. The leader's log has the cloud's error.
- alert: MooringConfigBroken
  expr: max by (job, namespace, input) (mooring_config_stale{TARGET}) > 0
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: The {{ $labels.input }} is broken, and its last good version is in use.
    description: A replica that restarts now will not start. The log names the line.
