# A release sets a CPU limit, which stretches 10s of start-up work to 50s: past what the liveness probe allows.
apiVersion: rollsim/v1
kind: Scenario
metadata:
  name: throttled-start
manifests: [web.yaml]
apps:
  - {image: web, startupCpu: 10s, threads: 2, onSigterm: exit}
steps:
  - {at: 10s, run: kubectl set resources deployment/web --requests=cpu=200m --limits=cpu=200m}
expect:
  - outcome == deadline_exceeded
  - restarts > 0
  - throttled_ratio > 0.9
