# Deployment, StatefulSet or Job.
kind: Deployment
# When a Job runs as a hook.
hook: ""
image: ""
script: trap exit TERM; sleep 3600 & wait
# What a simulated node needs to be told, since it does not run the script.
simulated: {}
# More fields for the container, and the Pod's volumes.
container: {}
volumes: []
