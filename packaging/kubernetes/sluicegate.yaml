# One site of three instances, each in its own zone, for Kubernetes 1.35 or later.
# It needs an etcd, the Secret `sluicegate` and your image: see docs/installing.md.

apiVersion: v1
kind: ConfigMap
metadata:
  name: sluicegate
data:
  # What differs between the instances is in the StatefulSet's `env`.
  sluicegate.toml: |
    [site]
    etcd = ["http://etcd-0.etcd:2379", "http://etcd-1.etcd:2379", "http://etcd-2.etcd:2379"]
    secret_file = "/etc/sluicegate-secrets/site-secret"

    [instance]
    data_dir = "/var/lib/sluicegate/data"

    # Any pod may connect, until this has `sasl` and `tls`.
    [[listener]]
    bind = "0.0.0.0:9092"

    [peer]
    bind = "0.0.0.0:9093"

    [admin]
    token_file = "/etc/sluicegate-secrets/admin-token"
    read_token_file = "/etc/sluicegate-secrets/read-token"
---
# Where clients start: sluicegate:9092.
apiVersion: v1
kind: Service
metadata:
  name: sluicegate
spec:
  selector:
    app.kubernetes.io/name: sluicegate
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
    - {name: admin, port: 9640, targetPort: admin}
---
# Gives each pod the name that it advertises.
apiVersion: v1
kind: Service
metadata:
  name: sluicegate-pods
spec:
  clusterIP: None
  # The others must reach an instance while it joins, and while it hands its partitions over.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: sluicegate
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
    - {name: peer, port: 9093, targetPort: peer}
    - {name: admin, port: 9640, targetPort: admin}
---
# A partition commits while two of its three replicas are in sync.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluicegate
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sluicegate
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sluicegate
spec:
  serviceName: sluicegate-pods
  replicas: 3
  # The pod sluicegate-1 is instance 1.
  ordinals:
    start: 1
  # After an outage, no instance waits for one whose zone is still away.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: sluicegate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluicegate
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          minDomains: 3
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluicegate
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      # The Services' variables would begin with SLUICEGATE_, as settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: sluicegate
          image: sluicegate:0.1.0
          env:
            - name: POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: SLUICEGATE_INSTANCE__ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            # Kubernetes copies this label from the node.
            - name: SLUICEGATE_INSTANCE__RACK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['topology.kubernetes.io/zone']
            - name: SLUICEGATE_LISTENER__ADVERTISE
              value: $(POD).sluicegate-pods.$(NAMESPACE).svc:9092
            - name: SLUICEGATE_PEER__ADVERTISE
              value: $(POD).sluicegate-pods.$(NAMESPACE).svc:9093
            # These two also serve the commands that `kubectl exec` runs.
            - name: SLUICEGATE_ADMIN
              value: 0.0.0.0:9640
            - name: SLUICEGATE_ADMIN_TOKEN_FILE
              value: /etc/sluicegate-secrets/admin-token
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: peer, containerPort: 9093}
            - {name: admin, containerPort: 9640}
          # None asks /ready, which is for publishers. It fails on every instance while etcd is
          # away, though they go on serving.
          startupProbe:
            httpGet: {path: /health, port: admin}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /health, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
            # Time to catch up before an update or a drain stops the next instance. The disruption
            # budget ignores minReadySeconds, and under Parallel so may an update.
            successThreshold: 7
          livenessProbe:
            httpGet: {path: /health, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/sluicegate}
            - {name: config, mountPath: /etc/sluicegate, readOnly: true}
            - {name: secrets, mountPath: /etc/sluicegate-secrets, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: sluicegate
        - name: secrets
          secret:
            secretName: sluicegate
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 100Gi
