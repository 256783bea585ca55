package com.example.orders;

import org.springframework.kafka.config.KafkaListenerEndpoint;
import org.springframework.kafka.retrytopic.DestinationTopic;
import org.springframework.kafka.retrytopic.RetryTopicComponentFactory;
import org.springframework.kafka.retrytopic.RetryTopicNamesProviderFactory;
import org.springframework.kafka.retrytopic.SuffixingRetryTopicNamesProviderFactory.SuffixingRetryTopicNamesProvider;

/** Names a retry chain's topics and groups as weir does, which {@code @RetryableTopic}'s suffixes can't. */
final class WeirNames extends RetryTopicComponentFactory {
    private final String infix;

    private WeirNames(String infix) {
        this.infix = infix;
    }

    /** For {@code retryChain: Stream}: {@code <topic>.retry-1m}, and so on. */
    static WeirNames streamChain() {
        return new WeirNames("");
    }

    /** For {@code retryChain: Own}: {@code <topic>.<group>.retry-1m}, and so on. */
    static WeirNames ownChain(String group) {
        return new WeirNames("." + group);
    }

    @Override
    public RetryTopicNamesProviderFactory retryTopicNamesProviderFactory() {
        return tier -> new SuffixingRetryTopicNamesProvider(tier) {
            @Override
            public String getTopicName(String topic) {
                return tier.isMainEndpoint() ? topic : topic + infix + suffix(tier);
            }

            @Override
            public String getGroupId(KafkaListenerEndpoint endpoint) {
                String group = endpoint.getGroupId();
                return tier.isMainEndpoint() || group == null ? group : group + suffix(tier);
            }
        };
    }

    private static String suffix(DestinationTopic.Properties tier) {
        return tier.isDltTopic() ? ".dlq" : ".retry-" + spell(tier.delay());
    }

    /** A delay in its largest whole unit: 60000 is 1m, and 1500 is 1500ms. */
    private static String spell(long millis) {
        if (millis % 86_400_000 == 0) return millis / 86_400_000 + "d";
        if (millis % 3_600_000 == 0) return millis / 3_600_000 + "h";
        if (millis % 60_000 == 0) return millis / 60_000 + "m";
        if (millis % 1_000 == 0) return millis / 1_000 + "s";
        return millis + "ms";
    }
}
