# Two Stripe accounts, each with a Deployment, a Secret and a ledger of its own.
# They may share one Redis. docs/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: billing

resources:
  - eu
  - us

images:
  - name: registry.example.com/stripe-provider
    newName: registry.example.com/stripe-provider # your registry
    newTag: 0.3.0
