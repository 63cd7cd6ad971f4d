{{- $name := include "windvane.name" . }}
{{- $image := required "image.repository is required: build and push the image with `make image IMAGE=...`" .Values.image.repository }}
{{- $version := ternary (print ":" (.Values.image.tag | default .Chart.AppVersion)) (print "@" .Values.image.digest) (empty .Values.image.digest) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "windvane.labels" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ include "windvane.labels" . }}
  template:
    metadata:
      labels: {{ include "windvane.labels" . }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ int64 . }}
        {{- end }}
        {{- with .Values.runAsGroup }}
        runAsGroup: {{ int64 . }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: windvane
          image: {{ print $image $version | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # The image's own entrypoint is that of an operator-sdk base image.
          command: [/usr/local/bin/windvane]
          args:
            - run
            - --leader-elect
            - --leader-election-id={{ $name }}
            - --log-level={{ .Values.logLevel }}
            - {{ print "--trusted-namespaces=" (join "," .Values.trusted.namespaces) | quote }}
            {{- with .Values.shard }}
            - {{ print "--watch-label-selector=" . | quote }}
            {{- end }}
            {{- if .Values.notifications.secretName }}
            - --notify-url-file=/etc/windvane/notifications/url
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: WATCH_NAMESPACE
              value: {{ join "," .Values.watchNamespaces | quote }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- with .Values.notifications.secretName }}
          volumeMounts:
            - {name: notifications, mountPath: /etc/windvane/notifications, readOnly: true}
      volumes:
        # Optional, so that a missing Secret stops no release.
        - {name: notifications, secret: {secretName: {{ . | quote }}, optional: true}}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "windvane.labels" . }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
