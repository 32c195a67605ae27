# Takes fits from the queue.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kernelwright-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: kernelwright, role: worker}
  template:
    metadata:
      labels: {app: kernelwright, role: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A service named kernelwright would set KERNELWRIGHT_PORT.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: kernelwright:cluster
          args: [worker]
          envFrom:
            - configMapRef: {name: kernelwright}
            - secretRef: {name: kernelwright}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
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
