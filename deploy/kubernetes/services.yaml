# Rensou's services. service-pod.yaml adds the image, settings, probes and security to each.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ingest, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: rensou
          args: [run, ingest]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: ingest
spec:
  selector: {app.kubernetes.io/name: ingest}
  ports:
    - {name: http, port: 8750}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cluster-stats
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: cluster-stats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cluster-stats, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: rensou
          args: [run, cluster-stats]
          resources:
            # The replica that holds the lease loads a view, as a recommender does.
            requests: {cpu: 250m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usermodel
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: usermodel}
  template:
    metadata:
      labels: {app.kubernetes.io/name: usermodel, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: rensou
          args: [run, usermodel]
          resources:
            # The replica that holds the lease loads a view, as a recommender does.
            requests: {cpu: 250m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: trainer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trainer, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: rensou
          args: [run, trainer]
          resources:
            # It uses this only during a training.
            requests: {cpu: 100m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: recommender
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: recommender}
  template:
    metadata:
      labels: {app.kubernetes.io/name: recommender, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: rensou
          args: [run, recommender]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: recommender
spec:
  selector: {app.kubernetes.io/name: recommender}
  ports:
    - {name: http, port: 8750}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: collector
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: collector, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: rensou
          args: [run, collector]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: collector
spec:
  selector: {app.kubernetes.io/name: collector}
  ports:
    - {name: http, port: 8750}
