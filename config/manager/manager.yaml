apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller-manager
  namespace: system
  labels:
    control-plane: controller-manager
spec:
  replicas: 2
  selector:
    matchLabels:
      control-plane: controller-manager
  template:
    metadata:
      labels:
        control-plane: controller-manager
    spec:
      serviceAccountName: manager
      securityContext:
        # The image names the user. OpenShift picks another, and refuses a pod that names one.
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          # Preferred, so that a one-node bootstrap cluster can run both replicas.
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  control-plane: controller-manager
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        effect: NoSchedule
      containers:
      - name: manager
        image: ippool-manager:dev
        command: [/manager]
        args:
        - --leader-elect
        ports:
        - {name: webhook-server, containerPort: 9443}
        - {name: healthz, containerPort: 9440}
        - {name: metrics, containerPort: 8443}
        readinessProbe:
          httpGet: {path: /readyz, port: healthz}
        livenessProbe:
          httpGet: {path: /healthz, port: healthz}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
      volumes:
      - name: cert
        secret:
          secretName: capi-ippool-webhook-cert
