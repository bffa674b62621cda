# For `rollsim sweep --vary nodes=3..10`: how many nodes does it take to release, and then lose a zone?
apiVersion: rollsim/v1
kind: Scenario
metadata:
  name: capacity
manifests: [web.yaml]
duration: 12m
runs: 20
cluster:
  nodes:
    - {name: node, count: 6, cpu: 2, memory: 8Gi, zones: [a, b, c], price: 0.10/h}
apps:
  - {image: web, startup: {median: 5s, p99: 12s}}
steps:
  - {at: 0s, run: kubectl scale deployment/web --replicas=16}
  - {at: 30s, run: kubectl set image deployment/web app=web:v2}
  - {at: 3m, failZone: a}
expect:
  - outcome == complete # all 16 are back, on the nodes that are left
