# The secret `kernelwright` holds the rest: docs/scaling.md says how to make it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kernelwright
data:
  KERNELWRIGHT_STORAGE_URL: s3://kernelwright
  AWS_REGION: us-east-1
  KERNELWRIGHT_DASK_SCHEDULER: tcp://kernelwright-scheduler:8786 # Leave it out, with dask.yaml, to fit without Dask.
