replicas: 2
labels: {tier: web, unset: null}
global: {region: north, nested: {a: 1}}
tags: {extras: false}
sessions: {enabled: false}
