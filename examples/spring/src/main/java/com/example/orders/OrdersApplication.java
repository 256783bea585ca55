package com.example.orders;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnExpression;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.retrytopic.RetryTopicComponentFactory;

@SpringBootApplication(proxyBeanMethods = false)
public class OrdersApplication {
    public static void main(String[] args) {
        SpringApplication.run(OrdersApplication.class, args);
    }

    /** The one bean that weir's names need. Without it, Spring uses its stock names. */
    @Bean
    @ConditionalOnExpression("'${orders.chain}' != 'Stock'")
    RetryTopicComponentFactory weirNames(
            @Value("${orders.chain}") String chain, @Value("${orders.group}") String group) {
        return switch (chain) {
            case "Stream" -> WeirNames.streamChain();
            case "Own" -> WeirNames.ownChain(group);
            default -> throw new IllegalArgumentException("orders.chain is " + chain + ", not Stream, Own or Stock");
        };
    }
}
