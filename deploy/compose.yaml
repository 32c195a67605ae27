# Two replicas, a fit worker and a Dask cluster, on PostgreSQL and SeaweedFS. docs/scaling.md says how to start it.
name: kernelwright

x-image: &image
  image: kernelwright:cluster
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped

x-storage: &storage
  AWS_ENDPOINT_URL: http://storage:8333
  AWS_ACCESS_KEY_ID: kernelwright
  AWS_SECRET_ACCESS_KEY: &storage-secret ${STORAGE_SECRET:?Set a secret for the storage}

x-replica: &replica
  <<: *image
  stop_grace_period: 30s
  depends_on:
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}
  environment:
    <<: *storage
    KERNELWRIGHT_API_KEYS: ${KERNELWRIGHT_API_KEYS:?Set a bearer key}
    KERNELWRIGHT_DATABASE_URL: postgresql://kernelwright@postgres/kernelwright
    KERNELWRIGHT_STORAGE_URL: s3://kernelwright
    KERNELWRIGHT_DASK_SCHEDULER: tcp://scheduler:8786
    PGPASSWORD: &database-password ${POSTGRES_PASSWORD:?Set a password for the database}

services:
  api:
    <<: *replica
    build: # For all four services. Several builds of one tag would race to name it.
      context: ..
      args: {EXTRAS: cluster}
    ports: ["127.0.0.1:8000-8001:8000"]
    deploy: {replicas: 2}

  worker:
    <<: *replica
    command: [worker]
    healthcheck: {disable: true}

  scheduler:
    <<: *image
    entrypoint: [dask, scheduler, --no-dashboard]
    healthcheck: {disable: true}

  dask:
    <<: *image
    entrypoint: [dask, worker, "tcp://scheduler:8786", --nthreads=1, --no-dashboard]
    environment: *storage # It reads its own rows.
    healthcheck: {disable: true}
    deploy: {replicas: 2}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: kernelwright
      POSTGRES_PASSWORD: *database-password
    volumes: ["catalogue:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=kernelwright]
      interval: 2s
      retries: 30

  storage:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -dir=/data, -ip=storage, -s3, -master.telemetry=false, -master.volumeSizeLimitMB=1024, -volume.max=0]
    environment:
      AWS_ACCESS_KEY_ID: kernelwright
      AWS_SECRET_ACCESS_KEY: *storage-secret
    volumes: ["files:/data"]

  bucket:
    image: *seaweedfs
    depends_on: [storage]
    entrypoint: [sh, -c]
    command:
      - >-
        until echo s3.bucket.list | weed shell -master=storage:9333 | grep -q kernelwright;
        do echo s3.bucket.create -name kernelwright | weed shell -master=storage:9333; sleep 1; done

volumes:
  catalogue:
  files:
