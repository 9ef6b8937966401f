# This broker requires no password, and whoever writes to its topics acts as the operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stores
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [kafka, redis]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: service}
        # The broker reaches its own advertised address to end transactions.
        - podSelector:
            matchLabels: {app.kubernetes.io/name: kafka}
