package com.example.orders;

import java.net.ConnectException;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.kafka.annotation.BackOff;
import org.springframework.kafka.annotation.DltHandler;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.support.Acknowledgment;
import org.springframework.stereotype.Component;

@Component
class OrdersListener {
    private static final Logger log = LoggerFactory.getLogger(OrdersListener.class);

    private final boolean failing;

    OrdersListener(@Value("${orders.failing}") boolean failing) {
        this.failing = failing;
    }

    // Three attempts: the main topic and two retry topics. weir creates the topics, and the account may not.
    @RetryableTopic(
            attempts = "3",
            autoCreateTopics = "false",
            backOff = @BackOff(
                    delayString = "${orders.first-delay}",
                    multiplierString = "${orders.multiplier}",
                    maxDelayString = "${orders.last-delay}"))
    // Spring derives the retry topics' groups from this groupId, and not from spring.kafka.consumer.group-id.
    @KafkaListener(topics = "${orders.topic}", groupId = "${orders.group}")
    void onOrder(ConsumerRecord<String, String> order, Acknowledgment ack) {
        log.info("received {} from {}", order.value(), order.topic());
        invoice(order.value());
        ack.acknowledge();
        log.info("processed {}", order.value());
    }

    @DltHandler
    void onDeadLetter(ConsumerRecord<String, String> order, Acknowledgment ack) {
        ack.acknowledge();
        log.error("dead letter {}", order.value());
    }

    /** Stands in for a call to another service. */
    private void invoice(String order) {
        if (failing && order != null && order.contains("fail")) {
            throw new IllegalStateException("can't reach the tax service", new ConnectException("Connection refused"));
        }
    }
}
