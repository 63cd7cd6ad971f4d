image: ""
replicas: 1
databaseURL: ""
