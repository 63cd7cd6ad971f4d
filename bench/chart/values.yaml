replicaCount: 1
image: example.com/app:1.0.0
port: 8080
podAnnotations: {}
settings:
  logLevel: info
  greeting: hello
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 128Mi}
# A Job that runs before each install and upgrade.
migrate: false
# Each tenant is three more objects, of which one changes with podAnnotations.
tenants: 0
