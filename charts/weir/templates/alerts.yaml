{{- /*
The rules are the same for every stream: they compare against the thresholds that weir exports. Each drops the pod's
labels, so that an alert stays the same one when its series move to another leader.
*/ -}}
{{- if .Values.alerts.enabled }}
{{- $windows := .Values.alerts.windows }}
{{- $gap := $windows.failover }}
{{- $runbook := .Values.alerts.runbookUrl }}
{{- $group := "kafka_cluster, namespace, topic, group" }}
{{- $queue := printf "%s, queue" $group }}
{{- $object := "kind, namespace, name" }}
{{- $theGroup := "The group {{ $labels.group }}" }}
{{- $theObject := "{{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }}" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "weir.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "weir.labels" . | fromYaml) (.Values.alerts.labels | default dict) | toYaml | nindent 4 }}
spec:
  groups:
    - name: weir
      interval: {{ .Values.alerts.interval }}
      rules:
        - alert: WeirConsumerLag
          expr: |
            sum by ({{ $group }}) (
              {{ include "weir.latest" (list "weir_consumer_lag_records" (printf "%s, partition" $group) $gap) }}
            )
            > {{ include "weir.latest" (list "weir_consumer_lag_threshold_records" $group $gap) }}
          for: {{ $windows.lag }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $theGroup " is {{ $value | humanize }} records behind on {{ $labels.topic }}." | quote }}
            runbook_url: {{ print $runbook "#weirconsumerlag" | quote }}

        {{- /*
        increase() works on one pod's series, so it would miss what is written between two leaders. A new leader's total
        may start higher, by the transaction markers that have expired, so the last hour's count must agree.
        */}}

        - alert: WeirDeadLetters
          expr: |
            {{ include "weir.latest" (list "weir_dead_letters_written_total" $queue $gap) }}
            - min by ({{ $queue }}) (min_over_time(weir_dead_letters_written_total[{{ $windows.deadLetters }}]))
            > on ({{ $group }}) group_left ()
            {{ include "weir.latest" (list "weir_dead_letters_hourly_threshold" $group $gap) }}
            and {{ include "weir.latest" (list "weir_dead_letters_last_hour" $queue $gap) }}
            > on ({{ $group }}) group_left ()
            {{ include "weir.latest" (list "weir_dead_letters_hourly_threshold" $group $gap) }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $theGroup " wrote {{ $value | humanize }} dead letters to {{ $labels.queue }} in " $windows.deadLetters "." | quote }}
            runbook_url: {{ print $runbook "#weirdeadletters" | quote }}

        - alert: WeirRecordsExpiring
          expr: |
            {{ include "weir.latest" (list "weir_consumer_expiring_records" $group $gap) }} > 0
            and {{ include "weir.latest" (list "weir_consumer_expiring_verified_records" $group $gap) }} > 0
          for: {{ $windows.recordsExpiring }}
          labels: {severity: critical}
          annotations:
            summary: {{ print $theGroup " is about to lose {{ $value | humanize }} unread records of {{ $labels.topic }} to retention." | quote }}
            runbook_url: {{ print $runbook "#weirrecordsexpiring" | quote }}

        - alert: WeirRecordsMayExpire
          expr: |
            {{ include "weir.latest" (list "weir_consumer_expiring_records" $group $gap) }} > 0
            unless {{ include "weir.latest" (list "weir_consumer_expiring_verified_records" $group $gap) }} > 0
          for: {{ $windows.recordsExpiring }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $theGroup " may be about to lose up to {{ $value | humanize }} unread records of {{ $labels.topic }} to retention." | quote }}
            runbook_url: {{ print $runbook "#weirrecordsexpiring" | quote }}

        {{- $lossTime := include "weir.latest" (list `weir_consumer_loss_timestamp_seconds{verified="true"}` $group $gap) }}
        {{- $isRecent := printf "- time() > -%s / 1000" (include "weir.milliseconds" $windows.recordsLost) }}

        - alert: WeirRecordsLost
          expr: |
            {{ $lossTime }} {{ $isRecent }}
          labels: {severity: critical}
          annotations:
            summary: {{ print $theGroup " has lost unread records of {{ $labels.topic }} or of its retry topics." | quote }}
            runbook_url: {{ print $runbook "#weirrecordslost" | quote }}

        - alert: WeirRecordsMayBeLost
          expr: |
            {{ include "weir.latest" (list `weir_consumer_loss_timestamp_seconds{verified="false"}` $group $gap) }} {{ $isRecent }}
            unless {{ $lossTime }} {{ $isRecent }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $theGroup " may have lost unread records of {{ $labels.topic }} or of its retry topics." | quote }}
            runbook_url: {{ print $runbook "#weirrecordslost" | quote }}

        - alert: WeirRetriesOverdue
          expr: |
            {{ include "weir.latest" (list "weir_retry_overdue_records" $queue $gap) }} > 0
          for: {{ $windows.retriesOverdue }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $theGroup " has {{ $value | humanize }} overdue records on {{ $labels.queue }}." | quote }}
            runbook_url: {{ print $runbook "#weirretriesoverdue" | quote }}

        {{- /* The reason is dropped, or each new one would start the wait again. A running replay counts as Ready. */}}

        - alert: WeirNotReady
          expr: |
            (
              max by ({{ $object }}) (weir_object_ready{reason="Replaying"} + 1)
              or {{ include "weir.latest" (list `weir_object_ready{reason!="Replaying"}` $object $gap) }}
            ) == 0
          for: {{ $windows.notReady }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $theObject " is not Ready." | quote }}
            runbook_url: {{ print $runbook "#weirnotready" | quote }}

        - alert: WeirTopicLost
          expr: |
            {{ include "weir.latest" (list "weir_object_topics_lost" $object $gap) }} > 0
          labels: {severity: critical}
          annotations:
            summary: {{ print "A topic of " $theObject " was deleted outside weir, with its records." | quote }}
            runbook_url: {{ print $runbook "#weirtopiclost" | quote }}

        - alert: WeirGrantsExpiring
          expr: |
            {{ include "weir.latest" (list "weir_orphan_revocation_timestamp_seconds" (printf "kafka_cluster, %s" $object) $gap) }}
            - time() < {{ include "weir.milliseconds" $windows.grantsNotice }} / 1000
          for: {{ $windows.grantsExpiring }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $theObject " is deleted, and its clients lose their access {{ if gt $value 0.0 }}in {{ $value | humanizeDuration }}{{ else }}at any moment{{ end }}." | quote }}
            runbook_url: {{ print $runbook "#weirgrantsexpiring" | quote }}

        {{- /* Each leader counts its own repairs. The second line ends the alert with its object. */}}

        - alert: WeirDriftReturns
          expr: |
            sum by ({{ $object }}) (increase(weir_drift_repairs_total[{{ $windows.drift }}])) >= {{ int .Values.alerts.driftRepairs }}
            and {{ include "weir.latest" (list "weir_drift_repairs_total" $object $gap) }}
          labels: {severity: warning}
          annotations:
            summary: {{ print "The topics, ACLs or user of " $theObject " are repeatedly changed outside weir." | quote }}
            runbook_url: {{ print $runbook "#weirdriftreturns" | quote }}

        {{- /* The leader's view counts, since it does the work. Between leaders, any replica's does. */}}

        - alert: WeirKafkaUnreachable
          expr: |
            (
              max by (kafka_cluster) (weir_kafka_up and on (job, instance) weir_leader == 1)
              or {{ include "weir.latest" (list "weir_kafka_up" "kafka_cluster" $gap) }}
            ) == 0
          for: {{ $windows.kafkaUnreachable }}
          labels: {severity: critical}
          annotations:
            summary: {{ "weir can't reach the Kafka of the KafkaCluster {{ $labels.kafka_cluster }}." | quote }}
            runbook_url: {{ print $runbook "#weirkafkaunreachable" | quote }}

        - alert: WeirDown
          expr: absent(weir_leader == 1)
          for: {{ $windows.down }}
          labels: {severity: critical}
          annotations:
            summary: No replica of weir is the leader, or none is scraped.
            runbook_url: {{ print $runbook "#weirdown" | quote }}
{{- end }}
