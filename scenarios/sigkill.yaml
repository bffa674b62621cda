# Requests take up to 50s, and the grace period is the default 30s: SIGKILL cuts the longest off.
apiVersion: rollsim/v1
kind: Scenario
metadata:
  name: sigkill
manifests: [web.yaml]
apps:
  - image: web
    startup: 5s
    request: {wait: {min: 1s, max: 50s}}
    serveAfterSigterm: 2s
traffic:
  - {service: web, rate: 20/s, timeout: 60s}
steps:
  - {at: 60s, run: kubectl set image deployment/web app=web:v2}
expect:
  - sigkills >= 5
  - failed_reset > 0
