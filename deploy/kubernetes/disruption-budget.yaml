apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stripe-provider
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: server
