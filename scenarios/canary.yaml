# An Argo Rollouts canary catches a release that fails a tenth of its requests, and keeps the old version.
apiVersion: rollsim/v1
kind: Scenario
metadata:
  name: canary
duration: 3m
apps:
  - {image: shop, startup: 5s, request: {wait: 40ms}, serveAfterSigterm: 2s}
  - {image: "shop:v2", request: {errors: 10%}}
traffic:
  - {service: shop, rate: 100/s}
metrics:
  good-replies: success_rate # what the analysis's query stands for
steps:
  - {at: 10s, run: kubectl argo rollouts set image shop app=shop:v2}
expect:
  - aborts == 1
  - availability >= 99%
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: shop
spec:
  replicas: 10
  selector:
    matchLabels: {app: shop}
  strategy:
    canary:
      steps:
        - setWeight: 20
        - analysis:
            templates: [{templateName: replies}]
        - setWeight: 50
        - pause: {duration: 1m}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: app
          image: shop:v1
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
            periodSeconds: 2
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: replies
spec:
  metrics:
    - name: good-replies
      initialDelay: 15s
      interval: 15s
      count: 4
      failureLimit: 1
      successCondition: result[0] >= 0.97
      provider:
        prometheus: {address: "http://prometheus.example:9090", query: good_replies_ratio}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {port: 80, targetPort: 8080}
