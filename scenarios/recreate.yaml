# Recreate waits for every old pod to be gone, so a slow shutdown adds to the downtime.
apiVersion: rollsim/v1
kind: Scenario
metadata:
  name: recreate
manifests: [web.yaml]
apps:
  - {image: web, startup: 5s, shutdown: 10s, request: {wait: 50ms}}
traffic:
  - {service: web, rate: 50/s}
steps:
  - at: 5s
    run: >-
      kubectl patch deployment/web
      -p '{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}'
  - {at: 10s, run: kubectl set image deployment/web app=web:v2}
expect:
  - downtime_seconds >= 15 # 10s to stop and 5s to start
  - max_pods == 6
