# A Kafka Streams application, whose `application.id` is the group. It creates its own internal topics.
apiVersion: weir.dev/v1alpha1
kind: EventSubscription
metadata: {name: payments-captured, namespace: analytics}
spec:
  topic: payments.captured
  serviceAccount: revenue
  group: revenue-totals
  streamsApplication: true
---
# Its output.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: daily-revenue, namespace: analytics}
spec:
  topic: analytics.daily-revenue
  type: State
  description: Each day's takings so far.
  key: day
  partitions: 3
  producers:
    - serviceAccount: revenue
---
# High volume and low value for each record: no key, no retry chain, and a short retention.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: page-views, namespace: analytics}
spec:
  topic: analytics.page-views
  type: Technical
  description: Anonymous page views of the storefront.
  partitions: 3
  retention: 3d
  config:
    compression.type: zstd
  producers:
    - serviceAccount: tracker
  consumers:
    - {serviceAccount: exporter, group: exporter-views, alerts: {maxLag: 100000}}
---
# The owner of this `pii` stream has named the account in `subscribers`.
apiVersion: weir.dev/v1alpha1
kind: EventSubscription
metadata: {name: customer-profiles, namespace: analytics}
spec:
  topic: customers.profile
  serviceAccount: exporter
  group: exporter-warehouse
---
apiVersion: weir.dev/v1alpha1
kind: KafkaAccount
metadata: {name: revenue, namespace: analytics}
spec: {serviceAccount: revenue}
---
apiVersion: weir.dev/v1alpha1
kind: KafkaAccount
metadata: {name: tracker, namespace: analytics}
spec: {serviceAccount: tracker}
---
apiVersion: weir.dev/v1alpha1
kind: KafkaAccount
metadata: {name: exporter, namespace: analytics}
spec: {serviceAccount: exporter}
