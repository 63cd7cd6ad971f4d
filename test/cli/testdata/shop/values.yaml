tag: v1
colour: blue
# Each of these adds objects.
migrate: false
extras: false
password: ""
