# For an internal Ingress with TLS, never the public one. The console is off
# until the settings say who may sign in.
apiVersion: v1
kind: Service
metadata:
  name: stripe-provider-console
spec:
  selector:
    app.kubernetes.io/component: server
  ports:
    - {name: console, port: 80, targetPort: console}
