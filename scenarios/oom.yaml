# The new version needs more memory to start than its limit allows. The rollout stalls, and old pods keep serving.
apiVersion: rollsim/v1
kind: Scenario
metadata:
  name: oom
manifests: [web.yaml]
apps:
  - {image: web, startup: 5s, memory: {base: 200Mi}}
  - {image: "web:v2", memory: {startupPeak: 600Mi}}
steps:
  - {at: 10s, run: kubectl set image deployment/web app=web:v2}
expect:
  - outcome == deadline_exceeded
  - oom_kills > 0
  - min_available == 5
