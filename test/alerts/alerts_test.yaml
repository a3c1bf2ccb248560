# For promtool; make test-alerts writes the rule file. Each alert fires for "bad" alone, and not before its time.
rule_files: [../../bin/alerts.yaml]
evaluation_interval: 1m
tests:
- interval: 1m
  input_series:
  - {series: 'ippool_addresses{namespace="prod",name="bad",state="used"}', values: 91+0x16}
  - {series: 'ippool_addresses{namespace="prod",name="bad",state="total"}', values: 200+0x16}
  - {series: 'ippool_addresses{namespace="prod",name="bad",state="free"}', values: 9+0x16}
  - {series: 'ippool_addresses{namespace="prod",name="good",state="used"}', values: 90+0x16}
  - {series: 'ippool_addresses{namespace="prod",name="good",state="free"}', values: 10+0x16}
  - {series: 'ippool_addresses{namespace="prod",name="unknown",state="used"}', values: 5+0x16}
  alert_rule_test:
  - {alertname: IPPoolNearlyFull, eval_time: 14m, exp_alerts: []}
  - alertname: IPPoolNearlyFull
    eval_time: 15m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: warning}
      exp_annotations:
        summary: 'IPPool prod/bad has used more than 90% of its addresses.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolnearlyfull
- interval: 1m
  input_series:
  - {series: 'ippool_oldest_pending_claim_age_seconds{namespace="prod",name="bad"}', values: 301+0x2}
  - {series: 'ippool_oldest_pending_claim_age_seconds{namespace="prod",name="good"}', values: 300+0x2}
  alert_rule_test:
  - {alertname: IPPoolClaimsStarved, eval_time: 0m, exp_alerts: []}
  - alertname: IPPoolClaimsStarved
    eval_time: 1m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: critical}
      exp_annotations:
        summary: 'A claim on IPPool prod/bad has had no address for more than 5 minutes.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolclaimsstarved
- interval: 1m
  input_series:
  - {series: 'ippool_held{namespace="prod",name="bad"}', values: 1+0x31}
  - {series: 'ippool_held{namespace="prod",name="good"}', values: 0+0x31}
  alert_rule_test:
  - {alertname: IPPoolHeldTooLong, eval_time: 29m, exp_alerts: []}
  - alertname: IPPoolHeldTooLong
    eval_time: 30m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: warning}
      exp_annotations:
        summary: 'A move has held IPPool prod/bad for more than 30 minutes.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolheldtoolong
- interval: 1m
  input_series:
  - {series: 'ippool_duplicate_addresses{namespace="prod",name="bad",pod="a"}', values: 1+0x2}
  - {series: 'ippool_duplicate_addresses{namespace="prod",name="bad",pod="b"}', values: 1+0x2}
  - {series: 'ippool_duplicate_addresses{namespace="prod",name="good"}', values: 0+0x2}
  alert_rule_test:
  - {alertname: IPPoolDuplicateIP, eval_time: 0m, exp_alerts: []}
  - alertname: IPPoolDuplicateIP
    eval_time: 1m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: critical}
      exp_annotations:
        summary: 'IPPool prod/bad has an IP that two claims hold.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolduplicateip
- interval: 1m
  input_series:
  - {series: 'ippool_condition{namespace="prod",name="bad",type="Movable",status="False",reason="OwnerStaysBehind"}', values: 1+0x61}
  - {series: 'ippool_condition{namespace="prod",name="good",type="Movable",status="True",reason="Movable"}', values: 1+0x61}
  - {series: 'ippool_condition{namespace="prod",name="spare",type="Movable",status="False",reason="NoCluster"}', values: 1+0x61}
  alert_rule_test:
  - {alertname: IPPoolNotMovable, eval_time: 59m, exp_alerts: []}
  - alertname: IPPoolNotMovable
    eval_time: 60m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: warning, reason: OwnerStaysBehind}
      exp_annotations:
        summary: 'IPPool prod/bad would not come through a move: OwnerStaysBehind.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolnotmovable
- interval: 1m
  input_series:
  - {series: 'ippool_template_clusters{namespace="prod",name="bad",state="waiting"}', values: 1+0x16}
  - {series: 'ippool_template_clusters{namespace="prod",name="good",state="served"}', values: 3+0x16}
  alert_rule_test:
  - {alertname: IPPoolTemplateWaiting, eval_time: 14m, exp_alerts: []}
  - alertname: IPPoolTemplateWaiting
    eval_time: 15m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: warning}
      exp_annotations:
        summary: 'Clusters wait for a pool from IPPoolTemplate prod/bad.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippooltemplatewaiting
- interval: 1m
  input_series:
  - {series: 'ippool_claim_template_clusters{namespace="prod",name="bad",state="waiting"}', values: 1+0x16}
  - {series: 'ippool_claim_template_clusters{namespace="prod",name="good",state="served"}', values: 3+0x16}
  alert_rule_test:
  - {alertname: IPPoolClaimTemplateWaiting, eval_time: 14m, exp_alerts: []}
  - alertname: IPPoolClaimTemplateWaiting
    eval_time: 15m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: warning}
      exp_annotations:
        summary: 'Clusters wait for an address from IPAddressClaimTemplate prod/bad.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolclaimtemplatewaiting
- interval: 1m
  input_series:
  - {series: 'ippool_condition{namespace="prod",name="bad",type="Ready",status="False",reason="AddressChanged"}', values: 1+0x2}
  - {series: 'ippool_condition{namespace="prod",name="good",type="Ready",status="False",reason="Exhausted"}', values: 1+0x2}
  alert_rule_test:
  - {alertname: IPPoolAddressChanged, eval_time: 0m, exp_alerts: []}
  - alertname: IPPoolAddressChanged
    eval_time: 1m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: critical}
      exp_annotations:
        summary: 'A claim on IPPool prod/bad has another IP than it should.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippooladdresschanged
- interval: 1m
  input_series:
  - {series: 'ippool_condition{namespace="prod",name="bad",type="Overlapping",status="True",reason="Overlapping"}', values: 1+0x61}
  - {series: 'ippool_condition{namespace="prod",name="good",type="Overlapping",status="False",reason="NotOverlapping"}', values: 1+0x61}
  alert_rule_test:
  - {alertname: IPPoolOverlapping, eval_time: 59m, exp_alerts: []}
  - alertname: IPPoolOverlapping
    eval_time: 60m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: warning}
      exp_annotations:
        summary: 'IPPool prod/bad shares addresses with another pool on its network.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippooloverlapping
- interval: 1m
  input_series:
  - {series: 'ippool_redirects_total{instance="first",result="failed"}', values: 0 stale}
  - {series: 'ippool_redirects_total{instance="second",result="failed"}', values: 0+0x9 stale}
  alert_rule_test:
  - {alertname: IPPoolManagerDown, eval_time: 14m, exp_alerts: []}
  - alertname: IPPoolManagerDown
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: 'No IPPool manager has been scraped for 5 minutes, so no other IPPool alert can fire.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippoolmanagerdown
- interval: 1m
  input_series:
  - {series: 'ippool_template_room_for_clusters{namespace="prod",name="bad"}', values: 1+0x6}
  - {series: 'ippool_template_room_for_clusters{namespace="prod",name="good"}', values: 2+0x6}
  alert_rule_test:
  - {alertname: IPPoolTemplateNearlyFull, eval_time: 4m, exp_alerts: []}
  - alertname: IPPoolTemplateNearlyFull
    eval_time: 5m
    exp_alerts:
    - exp_labels: {namespace: prod, name: bad, severity: warning}
      exp_annotations:
        summary: 'IPPoolTemplate prod/bad has room for at most one more Cluster.'
        runbook_url: https://github.com/cluster-api-ippool/ippool/blob/main/docs/operations.md#ippooltemplatenearlyfull
