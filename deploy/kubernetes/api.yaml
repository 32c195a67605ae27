# Replicas that serve, and leave fits to the workers: a container that runs out of memory is killed whole.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kernelwright-api
spec:
  replicas: 2
  selector:
    matchLabels: {app: kernelwright, role: api}
  template:
    metadata:
      labels: {app: kernelwright, role: api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A service named kernelwright would set KERNELWRIGHT_PORT.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: api
          image: kernelwright:cluster
          envFrom:
            - configMapRef: {name: kernelwright}
            - secretRef: {name: kernelwright}
          env:
            - {name: KERNELWRIGHT_FIT_WORKERS, value: "0"}
            - name: KERNELWRIGHT_API_KEYS # Named, so that a pod without it does not start and make a key of its own.
              valueFrom:
                secretKeyRef: {name: kernelwright, key: KERNELWRIGHT_API_KEYS}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop: # The service stops sending requests before the server stops taking them.
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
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
  name: kernelwright
spec:
  selector: {app: kernelwright, role: api}
  ports:
    - {port: 8000}
