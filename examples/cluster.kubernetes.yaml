# Three nodes on Kubernetes 1.28 or later. Push the image to a registry, name it below, and then:
#
#   kubectl create secret generic freshet --from-literal=password=your-password \
#     --from-literal=cluster-secret="$(openssl rand -hex 32)"
#   kubectl apply -f examples/cluster.kubernetes.yaml
#
# Clients connect to freshet:4566. See docs/cluster.md for growing, shrinking and upgrades.
apiVersion: v1
kind: Service
metadata:
  name: freshet
spec:
  selector: { app.kubernetes.io/name: freshet }
  ports:
    - { name: sql, port: 4566, targetPort: sql }
    - { name: http, port: 5691, targetPort: http }
---
# Gives each node its name, which the others need before it is ready.
apiVersion: v1
kind: Service
metadata:
  name: freshet-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: freshet }
  ports:
    - { name: cluster, port: 4567, targetPort: cluster }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: freshet
spec:
  replicas: 3
  serviceName: freshet-nodes
  # The nodes need each other to form, and must all have the same version and the same list. So
  # they start together, and after a change you delete all of the pods at once.
  podManagementPolicy: Parallel
  updateStrategy: { type: OnDelete }
  selector:
    matchLabels: { app.kubernetes.io/name: freshet }
  template:
    metadata:
      labels: { app.kubernetes.io/name: freshet }
    spec:
      automountServiceAccountToken: false
      # The service named freshet would otherwise set variables that begin with FRESHET_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: { app.kubernetes.io/name: freshet }
      containers:
        - name: freshet
          image: registry.example.com/freshet:0.1.0
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            - name: DOMAIN
              value: freshet-nodes.$(NAMESPACE).svc.cluster.local
            - name: FRESHET_CLUSTER
              value: freshet-0.$(DOMAIN):4567,freshet-1.$(DOMAIN):4567,freshet-2.$(DOMAIN):4567
            - name: FRESHET_NODE
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - name: FRESHET_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: { name: freshet, key: cluster-secret }
            - name: FRESHET_PASSWORD
              valueFrom:
                secretKeyRef: { name: freshet, key: password }
            - name: FRESHET_HTTP_HOST
              value: freshet,freshet.$(NAMESPACE),freshet.$(NAMESPACE).svc.cluster.local
            # As many as the cores that are requested.
            - name: FRESHET_WORKERS
              value: "2"
          ports:
            - { name: sql, containerPort: 4566 }
            - { name: cluster, containerPort: 4567 }
            - { name: http, containerPort: 5691 }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            # --memory-limit follows from this.
            limits: { memory: 4Gi }
          # /healthz fails on every node while any is missing, so it is no liveness probe.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/freshet }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
