apiVersion: v1
kind: Secret
metadata:
  name: blog-database
stringData:
  url: postgres://blog:example-password@postgres/blog
---
apiVersion: django.example.com/v1
kind: DjangoApp
metadata:
  name: blog
spec:
  image: registry.example.com/blog:v1
  databaseSecret: blog-database
