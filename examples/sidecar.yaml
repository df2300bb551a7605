# A JVM with the daemon beside it, which archives its dumps. This example has not been run.
#
#   kubectl create secret generic ddms-archive \
#       --from-literal AWS_ACCESS_KEY_ID=... --from-literal AWS_SECRET_ACCESS_KEY=...
apiVersion: v1
kind: Pod
metadata:
  name: shop
  labels:
    build: "42"
spec:
  terminationGracePeriodSeconds: 150 # more than --stop-timeout, for the last upload
  initContainers:
    - name: ddms
      image: ddms-server # built from the Containerfile
      restartPolicy: Always # which makes it a sidecar: it starts first, and stops last
      args:
        - ddms
        - serve
        - --archive=s3://dumps/staging
        - --dask=tcp://dask-scheduler:8786
        - --attach=jdwp:127.0.0.1:5005
        - --dump-above=75%
        - --watch=/oom
        - --watch-remove
        - --label=build=$(BUILD)
        - --stop-timeout=120
      envFrom:
        - secretRef: { name: ddms-archive }
      env:
        - name: BUILD
          valueFrom:
            fieldRef: { fieldPath: "metadata.labels['build']" }
      volumeMounts:
        - { name: spool, mountPath: /data }
        - { name: oom, mountPath: /oom }
      resources:
        limits: { memory: 384Mi }
  containers:
    - name: shop
      image: shop
      securityContext: { runAsUser: 1000 } # the daemon's user, who must read its dumps
      env:
        - name: JAVA_TOOL_OPTIONS
          value: >-
            -agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:5005
            -XX:+HeapDumpOnOutOfMemoryError -XX:HeapDumpPath=/oom
      volumeMounts:
        - { name: oom, mountPath: /oom }
  volumes:
    - { name: spool, emptyDir: {} }
    - { name: oom, emptyDir: {} }
