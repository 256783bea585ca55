# The platform team's part: each team's topic prefixes, and its partition budget, which includes retry chains.
apiVersion: weir.dev/v1alpha1
kind: StreamPolicy
metadata: {name: shop}
spec:
  tenants:
    - {namespace: orders, prefixes: [orders.], maxPartitions: 120}
    - {namespace: payments, prefixes: [payments.], maxPartitions: 60}
    - {namespace: billing, prefixes: [billing.], maxPartitions: 60}
    - {namespace: customers, prefixes: [customers.], maxPartitions: 30}
    # `revenue-` covers the internal topics of the Kafka Streams application revenue-totals.
    - {namespace: analytics, prefixes: [analytics., revenue-], maxPartitions: 60}
