# A sweep in 8 shards, as an Indexed Job. Push the image of the Containerfile, name it below, and then:
#   kubectl create configmap study --from-file=scenarios/capacity.yaml --from-file=scenarios/web.yaml
#   kubectl apply -f scenarios/sharded/job.yaml
# When it has finished, wherever the claim is mounted: rollsim merge /results/shard-* --out /results/all
apiVersion: batch/v1
kind: Job
metadata:
  name: study
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  template:
    spec:
      restartPolicy: Never
      securityContext: {fsGroup: 65534}
      containers:
        - name: rollsim
          image: rollsim:0.1.0
          args:
            - sweep
            - /study/capacity.yaml
            - --vary=nodes=3..12
            - --vary=cpuRequest=250m..1000m:250m
            - --runs=1000
            - --shard=$(SHARD)/8
            - --out=/results/shard-$(SHARD)
          env:
            - name: SHARD
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
          resources:
            requests: {cpu: 2, memory: 256Mi}
          volumeMounts:
            - {name: study, mountPath: /study}
            - {name: results, mountPath: /results}
      volumes:
        - {name: study, configMap: {name: study}}
        - {name: results, persistentVolumeClaim: {claimName: study-results}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: study-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
