message: hello
# With a tag there is a Deployment.
tag: ""
migrate: false
