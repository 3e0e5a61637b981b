# Without the metrics port, so that no Ingress can publish it.
apiVersion: v1
kind: Service
metadata:
  name: stripe-provider
spec:
  selector:
    app.kubernetes.io/component: server
  ports:
    - {name: http, port: 80, targetPort: http}
