apiVersion: batch/v1
kind: CronJob
metadata:
  name: stripe-provider-reconcile
spec:
  schedule: "17 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # Drift exits with 1, and a second run would only find it again.
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels:
            app.kubernetes.io/component: reconcile # not the Service's
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: reconcile
              image: stripe-provider
              args: [reconcile] # Without --repair, which would hide that Redis loses writes.
              envFrom:
                - configMapRef: {name: stripe-provider}
                - secretRef: {name: stripe-provider}
              resources:
                requests: {cpu: 100m, memory: 128Mi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
