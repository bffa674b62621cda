# For `rollsim compare`: the four strategies meet a release that fails a fifth of its requests, yet passes its probes.
apiVersion: rollsim/v1
kind: Scenario
metadata:
  name: strategies
manifests: [web.yaml]
duration: 4m
cluster:
  nodes:
    - {name: node, count: 3, cpu: 4, memory: 16Gi, zones: [a, b, c]}
apps:
  - image: web
    startup: {median: 5s, p99: 12s}
    request: {cpu: 2ms, wait: 50ms}
    serveAfterSigterm: 2s
  - {image: "web:v2", request: {errors: 20%}}
traffic:
  - {service: web, rate: 50/s}
steps:
  - {at: 10s, run: kubectl set image deployment/web app=web:v2}
