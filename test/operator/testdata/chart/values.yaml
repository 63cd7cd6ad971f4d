tag: v1
greeting: hello
password: default-password
# hooks are the events of the Job "migrate".
hooks: ""
# Each of these adds an object.
data: false
random: false
lookup: false
# owner is stored in the manifest, as helm-operator-plugins does.
owner: ""
