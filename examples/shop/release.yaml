apiVersion: windvane.dev/v1alpha1
kind: Release
metadata:
  name: shop
spec:
  chart:
    repo: https://charts.example.com # wherever you publish ./chart
    name: shop
    version: 1.x
  values:
    tag: "1.36"
