apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: alerts
spec:
  groups:
  - name: ippool
    rules:
    # Every replica exports this metric from its start, whatever the job is called.
    - alert: IPPoolManagerDown
      expr: absent(ippool_redirects_total)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: 'No IPPool manager has been scraped for 5 minutes, so no other IPPool alert can fire.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolmanagerdown
    - alert: IPPoolNearlyFull
      # The total includes what is reserved, or taken by something else.
      expr: >-
        max by (namespace, name) (ippool_addresses{state="used"})
        / (max by (namespace, name) (ippool_addresses{state="used"}) + max by (namespace, name) (ippool_addresses{state="free"})) > 0.9
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: 'IPPool {{ $labels.namespace }}/{{ $labels.name }} has used more than 90% of its addresses.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolnearlyfull
    - alert: IPPoolClaimsStarved
      expr: max by (namespace, name) (ippool_oldest_pending_claim_age_seconds) > 300
      for: 1m
      labels: {severity: critical}
      annotations:
        summary: 'A claim on IPPool {{ $labels.namespace }}/{{ $labels.name }} has had no address for more than 5 minutes.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolclaimsstarved
    - alert: IPPoolHeldTooLong
      expr: max by (namespace, name) (ippool_held) == 1
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: 'A move has held IPPool {{ $labels.namespace }}/{{ $labels.name }} for more than 30 minutes.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolheldtoolong
    - alert: IPPoolDuplicateIP
      expr: max by (namespace, name) (ippool_duplicate_addresses) > 0
      for: 1m
      labels: {severity: critical}
      annotations:
        summary: 'IPPool {{ $labels.namespace }}/{{ $labels.name }} has an IP that two claims hold.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolduplicateip
    - alert: IPPoolAddressChanged
      expr: max by (namespace, name) (ippool_condition{type="Ready", reason="AddressChanged"}) > 0
      for: 1m
      labels: {severity: critical}
      annotations:
        summary: 'A claim on IPPool {{ $labels.namespace }}/{{ $labels.name }} has another IP than it should.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippooladdresschanged
    - alert: IPPoolOverlapping
      expr: max by (namespace, name) (ippool_condition{type="Overlapping", status="True"}) > 0
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: 'IPPool {{ $labels.namespace }}/{{ $labels.name }} shares addresses with another pool on its network.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippooloverlapping
    - alert: IPPoolNotMovable
      expr: max by (namespace, name, reason) (ippool_condition{type="Movable", status="False", reason!="NoCluster"}) > 0
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: 'IPPool {{ $labels.namespace }}/{{ $labels.name }} would not come through a move: {{ $labels.reason }}.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolnotmovable
    - alert: IPPoolClaimTemplateWaiting
      expr: max by (namespace, name) (ippool_claim_template_clusters{state="waiting"}) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: 'Clusters wait for an address from IPAddressClaimTemplate {{ $labels.namespace }}/{{ $labels.name }}.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolclaimtemplatewaiting
    - alert: IPPoolTemplateNearlyFull
      expr: max by (namespace, name) (ippool_template_room_for_clusters) < 2
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: 'IPPoolTemplate {{ $labels.namespace }}/{{ $labels.name }} has room for at most one more Cluster.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippooltemplatenearlyfull
    - alert: IPPoolTemplateWaiting
      expr: max by (namespace, name) (ippool_template_clusters{state="waiting"}) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: 'Clusters wait for a pool from IPPoolTemplate {{ $labels.namespace }}/{{ $labels.name }}.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippooltemplatewaiting
