package com.example.orders;

import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.Stores;

/** Counts records by lower-cased key, exactly once. The application id is the {@code streamsApplication}'s group. */
public final class OrderTotals {
    private OrderTotals() {}

    public static void main(String[] args) throws IOException {
        if (args.length != 4) {
            System.err.println("usage: OrderTotals CLIENT_PROPERTIES APPLICATION_ID INPUT OUTPUT");
            System.exit(2);
        }
        Properties config = new Properties();
        try (Reader file = Files.newBufferedReader(Path.of(args[0]))) {
            config.load(file);
        }
        config.put(StreamsConfig.APPLICATION_ID_CONFIG, args[1]);
        config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        config.put(StreamsConfig.STATE_DIR_CONFIG, Files.createTempDirectory("order-totals").toString());

        var failure = new CompletableFuture<Throwable>();
        var streams = new KafkaStreams(topology(args[2], args[3]), config);
        streams.setUncaughtExceptionHandler(error -> {
            failure.complete(error);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();

        failure.join().printStackTrace();
        System.exit(1);
    }

    /** Streams makes {@code <application id>-by-key-repartition} and {@code <application id>-totals-changelog}. */
    private static Topology topology(String input, String output) {
        var builder = new StreamsBuilder();
        builder.stream(input, Consumed.with(Serdes.String(), Serdes.String()))
                .filter((key, order) -> key != null)
                .groupBy(
                        (key, order) -> key.toLowerCase(Locale.ROOT),
                        Grouped.with("by-key", Serdes.String(), Serdes.String()))
                .count(Materialized.as(Stores.inMemoryKeyValueStore("totals")))
                .toStream()
                .mapValues((key, count) -> key + "=" + count)
                .to(output, Produced.with(Serdes.String(), Serdes.String()));
        return builder.build();
    }
}
