apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../kubernetes

nameSuffix: -eu

# In the selectors too, or each account's Service would reach the other's pods.
labels:
  - pairs:
      app.kubernetes.io/instance: eu
    includeSelectors: true

configMapGenerator:
  - name: stripe-provider
    behavior: merge
    literals:
      - PUBLIC_URL=https://billing-eu.example.com
      - REDIS_PREFIX=stripe-provider-eu

# The Secret is made outside Kustomize, so the suffix does not reach its name.
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/envFrom/1/secretRef/name, value: stripe-provider-eu}
