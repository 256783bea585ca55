package com.example.orders;

import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends its arguments in one transaction. The id must start with the producer's {@code transactionalIdPrefix}. */
public final class TransactionalProducer {
    private TransactionalProducer() {}

    public static void main(String[] args) throws IOException {
        if (args.length < 4) {
            System.err.println("usage: TransactionalProducer CLIENT_PROPERTIES TOPIC TRANSACTIONAL_ID VALUE...");
            System.exit(2);
        }
        String topic = args[1];
        List<String> values = List.of(args).subList(3, args.length);

        Properties config = new Properties();
        try (Reader file = Files.newBufferedReader(Path.of(args[0]))) {
            config.load(file);
        }
        config.put(ProducerConfig.TRANSACTIONAL_ID_CONFIG, args[2]);

        // A failed send makes the commit throw, so read_committed consumers see all of the values or none.
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            producer.beginTransaction();
            for (String value : values) {
                producer.send(new ProducerRecord<>(topic, value, value));
            }
            producer.commitTransaction();
        }
        System.out.println("committed " + values.size());
    }
}
