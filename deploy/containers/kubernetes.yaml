# Needs the secret dfcm-keys and the ReadWriteMany claim dfcm-data: see README.md.
apiVersion: v1
kind: Service
metadata:
  name: dfcm-scheduler
spec:
  selector: {app: dfcm-scheduler}
  ports:
    - port: 8786
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dfcm-scheduler
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: dfcm-scheduler}
  template:
    metadata:
      labels: {app: dfcm-scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: scheduler
          image: registry.example.com/dfcm
          command: [scheduler.sh, /keys, $(POD_IP)]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: dfcm-keys}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dfcm-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: dfcm-worker}
  template:
    metadata:
      labels: {app: dfcm-worker}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: worker
          image: registry.example.com/dfcm
          command: [worker.sh, /keys, "tls://dfcm-scheduler:8786"]
          resources:
            # Dask takes its thread count and memory limit from these.
            limits: {cpu: "4", memory: 16Gi}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: keys
          secret: {secretName: dfcm-keys}
        - name: data
          persistentVolumeClaim: {claimName: dfcm-data}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: dfcm-fit
spec:
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: client
          image: registry.example.com/dfcm
          command: [with-tls.sh, /keys, dfcm]
          args: [fit, table.parquet, -c, "8", -o, result, --scheduler, "tls://dfcm-scheduler:8786"]
          resources:
            requests: {cpu: "1", memory: 4Gi}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: keys
          secret: {secretName: dfcm-keys}
        - name: data
          persistentVolumeClaim: {claimName: dfcm-data}
