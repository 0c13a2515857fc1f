# One workspace: a daemon, its volume and its address. Apply it once in each workspace's namespace.
apiVersion: v1
kind: Service
metadata:
  name: harness
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: harness
  ports:
    - name: http
      port: 7420
      targetPort: http
---
# The pod speaks plain text, so only namespaces with this label, such as your ingress's, may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: harness
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: harness
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              harness-access: "true"
      ports:
        - port: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: harness
spec:
  serviceName: harness
  # A second replica would be another workspace, with other sessions, behind the same name.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: harness
  template:
    metadata:
      labels:
        app.kubernetes.io/name: harness
    spec:
      # The agent's commands could read the token.
      automountServiceAccountToken: false
      # They would be variables named HARNESS_*.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each start would open the daemon's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: harness
          # Build deploy/Dockerfile, and push it where your cluster can pull it.
          image: registry.example.com/harness:1
          ports:
            - name: http
              containerPort: 7420
          envFrom:
            # Providers' keys, such as ANTHROPIC_API_KEY.
            - secretRef:
                name: harness-keys
                optional: true
          # As they stand, these rule out the sandbox. docs/guides/deploy.md says what to change.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 250m
              memory: 512Mi
            limits:
              memory: 4Gi
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            # Patient, since a build may take all the processor for a while.
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - name: data
              mountPath: /home/harness
              subPath: home
            - name: data
              mountPath: /workspace
              subPath: workspace
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        # SQLite and the daemon's lock need a block device, not a network file system.
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
