# A base. Your overlay adds the namespace, the image and an Ingress. You bring
# Redis, and a Secret named stripe-provider: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - console-service.yaml
  - disruption-budget.yaml

labels:
  - pairs:
      app.kubernetes.io/name: stripe-provider
    includeSelectors: true

# Generated, so that a changed setting rolls the pods.
configMapGenerator:
  - name: stripe-provider
    literals:
      - LISTEN_ADDR=:8080
      # The defaults are loopback, which neither Prometheus nor a Service can reach.
      - ADMIN_ADDR=:9090
      - CONSOLE_ADDR=:8090

images:
  - name: stripe-provider
    newName: registry.example.com/stripe-provider # a placeholder for your own registry
    newTag: set-in-your-overlay
