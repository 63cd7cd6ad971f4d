image: busybox
tag: "1.36"
replicas: 2

# The example's migration only sleeps, and then exits with this code.
migration:
  seconds: 10
  exitCode: 0
