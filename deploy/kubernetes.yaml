# Three nodes on a PostgreSQL and a bucket of yours. It needs the secret `dragoman`: see docs/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dragoman
data:
  dragoman.toml: |
    [server]
    drain_delay_seconds = 10  # Until the service has stopped sending to a pod that is ending.
    drain_seconds = 600
---
apiVersion: v1
kind: Service
metadata:
  name: dragoman
spec:
  selector: { app: dragoman }
  ports:
    - { name: http, port: 8400, targetPort: http }
---
apiVersion: v1
kind: Service
metadata:
  name: dragoman-nodes
spec:
  clusterIP: None
  selector: { app: dragoman }
  ports:
    - { name: http, port: 8400, targetPort: http }
---
# A StatefulSet, so that a pod that comes back finds its journals.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dragoman
spec:
  serviceName: dragoman-nodes
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: dragoman }
  template:
    metadata:
      labels: { app: dragoman }
    spec:
      terminationGracePeriodSeconds: 650  # The delay, the drain, and time to store the journal.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: dragoman }
      containers:
        - name: dragoman
          image: dragoman:0.2.0  # Replace it with the image that you built and pushed.
          ports:
            - { name: http, containerPort: 8400 }
          envFrom:
            - secretRef: { name: dragoman }  # Providers' keys go there too.
          env:
            - { name: DRAGOMAN_CONFIG, value: /etc/dragoman/dragoman.toml }
            # Named one by one, so that a pod without them does not start as a gateway on its own.
            - name: DRAGOMAN_DATABASE_URL
              valueFrom: { secretKeyRef: { name: dragoman, key: DRAGOMAN_DATABASE_URL } }
            - name: DRAGOMAN_STORAGE_URL
              valueFrom: { secretKeyRef: { name: dragoman, key: DRAGOMAN_STORAGE_URL } }
            - name: DRAGOMAN_ADMIN_KEY
              valueFrom: { secretKeyRef: { name: dragoman, key: DRAGOMAN_ADMIN_KEY } }
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "1", memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /etc/dragoman, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: dragoman }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dragoman
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: dragoman }
