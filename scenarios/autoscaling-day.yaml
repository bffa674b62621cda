# A day of traffic, with a HorizontalPodAutoscaler, a node autoscaler, and a release at the lunchtime peak.
# day.csv is made up, in the shape of a shop's day: a quiet night, a lunchtime peak and a higher one in the evening.
apiVersion: rollsim/v1
kind: Scenario
metadata:
  name: autoscaling-day
manifests: [web.yaml]
duration: 24h
cluster:
  nodes:
    - {name: node, cpu: 2, memory: 8Gi, zones: [a, b, c], autoscale: {min: 2, max: 10, boot: 2m}, price: 0.10/h}
apps:
  - image: web
    startup: {median: 8s, p99: 15s}
    threads: 2
    request: {cpu: 40ms, wait: 30ms}
    memory: {base: 180Mi}
    serveAfterSigterm: 2s
traffic:
  - {service: web, rate: {file: day.csv}}
steps:
  - {at: 12h30m, run: kubectl set image deployment/web app=web:v2}
expect:
  - availability >= 99.9%
  - max_nodes > 2
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 3
  maxReplicas: 30
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
