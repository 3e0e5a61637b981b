apiVersion: apps/v1
kind: Deployment
metadata:
  name: stripe-provider
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # 5 s of preStop, up to 25 s for requests in flight, and some to spare.
      terminationGracePeriodSeconds: 45
      # Settings have no prefix, so keep each Service's NAME_PORT=tcp://… out of the environment.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: server
      containers:
        - name: stripe-provider
          image: stripe-provider
          args: [serve]
          envFrom:
            - configMapRef: {name: stripe-provider}
            - secretRef: {name: stripe-provider}
          ports:
            - {name: http, containerPort: 8080}
            - {name: console, containerPort: 8090}
            - {name: metrics, containerPort: 9090}
          # Neither probe asks Redis or Stripe: reads work without Redis, and a restart fixes neither.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # An idle server stops at once, before the Ingress has stopped sending to it.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            # A reconciliation holds 30 days in memory. None on CPU: throttling would use up part of a read's 5 s.
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
