apiVersion: apps/v1
kind: Deployment
metadata:
  name: karpenter-health
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      # A rollout must not wait for a spare node, or for a host port that the old pod holds.
      maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "karpenter-health.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "karpenter-health.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- with .Values.aws.roleArn }}
      {{- /* EKS injects the role only when a pod is created, so a new role needs new pods. */}}
      {{- $_ := set $annotations "karpenterhealth.io/role-arn" . }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name | quote }}
      dnsPolicy: {{ .Values.dnsPolicy }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      # A Service of this name would otherwise set KARPENTER_HEALTH_* variables.
      enableServiceLinks: false
      securityContext:
        {{- $pod := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- mergeOverwrite $pod (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "karpenter-health.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [operator]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: KARPENTER_HEALTH_LISTEN
              value: "{{ .Values.listenAddress }}:{{ .Values.port }}"
            - name: RUST_LOG
              value: {{ .Values.logLevel | quote }}
            {{- with .Values.aws.region }}
            - name: AWS_REGION
              value: {{ . | quote }}
            {{- end }}
            {{- with .Values.proxy.url }}
            {{- $direct := list "$(KUBERNETES_SERVICE_HOST)" "169.254.169.254" "169.254.170.23" "fd00:ec2::23" }}
            - name: HTTPS_PROXY
              value: {{ . | quote }}
            - name: NO_PROXY
              value: {{ concat $direct ($.Values.proxy.noProxy | default list) | join "," | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.port }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- $container := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
            {{- mergeOverwrite $container (.Values.securityContext | default dict) | toYaml | nindent 12 }}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
