{{- $live := lookup "v1" "Secret" .Release.Namespace "shop" }}
apiVersion: v1
kind: Secret
metadata: {name: shop}
data:
  # The password outlives upgrades. The nonce shows each render that is applied.
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $live | quote }}
  nonce: {{ randAlphaNum 24 | b64enc | quote }}
