enabled: true
size: 1
service: {port: 6379}
exporter: {enabled: false}
