# Rolled from web:v1 to web:v2 on a real Kubernetes 1.34 node, with a program that starts in 7s and drains in 4s.
# pods-watch.json is `kubectl get pods --watch` of that rollout, cut down to the fields that are read.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 5
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: web:v1
          ports: [{containerPort: 8080}]
          resources: {requests: {cpu: 50m, memory: 16Mi}}
          readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2}
