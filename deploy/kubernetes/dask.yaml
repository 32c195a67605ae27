apiVersion: apps/v1
kind: Deployment
metadata:
  name: kernelwright-scheduler
spec:
  replicas: 1
  selector:
    matchLabels: {app: kernelwright, role: scheduler}
  template:
    metadata:
      labels: {app: kernelwright, role: scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A service named kernelwright would set KERNELWRIGHT_PORT.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: kernelwright:cluster
          command: [dask, scheduler, --no-dashboard]
          readinessProbe:
            tcpSocket: {port: 8786}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: kernelwright-scheduler
spec:
  selector: {app: kernelwright, role: scheduler}
  ports:
    - {port: 8786}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kernelwright-dask
spec:
  replicas: 4
  selector:
    matchLabels: {app: kernelwright, role: dask}
  template:
    metadata:
      labels: {app: kernelwright, role: dask}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A service named kernelwright would set KERNELWRIGHT_PORT.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dask
          image: kernelwright:cluster
          command: [dask, worker, "tcp://kernelwright-scheduler:8786", --nthreads=1, --no-dashboard]
          envFrom:
            - configMapRef: {name: kernelwright}
          env: # It reads its own rows, and needs no other secret.
            - name: AWS_ACCESS_KEY_ID
              valueFrom: {secretKeyRef: {name: kernelwright, key: AWS_ACCESS_KEY_ID}}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: kernelwright, key: AWS_SECRET_ACCESS_KEY}}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: data, emptyDir: {}}
---
# Dask runs the code of whoever can reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kernelwright-dask
spec:
  podSelector:
    matchLabels: {app: kernelwright}
    matchExpressions:
      - {key: role, operator: In, values: [scheduler, dask]}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: kernelwright}
