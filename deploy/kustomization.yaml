# `kubectl apply -k deploy`: see docs/deployment.md. It is here rather than in kubernetes/ because
# it may only read files below itself, and the gateway's are shared with docker-compose.yml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rensou

labels:
  - pairs: {app.kubernetes.io/part-of: rensou}
    includeSelectors: true

images:
  - name: rensou
    newName: registry.example/rensou
    newTag: 0.2.0

resources:
  - kubernetes/kafka.yaml
  - kubernetes/redis.yaml
  - kubernetes/services.yaml
  - kubernetes/gateway.yaml
  - kubernetes/network.yaml

patches:
  - path: kubernetes/service-pod.yaml
    target: {kind: Deployment, labelSelector: app.kubernetes.io/component=service}

configMapGenerator:
  - name: settings
    literals:
      - RENSOU_KAFKA=kafka:9092
      - RENSOU_PARTITIONS=4
  - name: gateway
    files: [default.conf.template=gateway.conf.template]
