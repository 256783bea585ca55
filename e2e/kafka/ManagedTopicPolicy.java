import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Restricts topic configs as a managed service does, and appends each request's topic to `policy.request.log`. */
public final class ManagedTopicPolicy implements CreateTopicPolicy, AlterConfigPolicy {
    private static final long MEBIBYTE = 1 << 20;
    private static final long MAX_RETENTION_MS = 14 * 86_400_000L;

    private Path requestLog;

    @Override
    public void configure(Map<String, ?> brokerConfigs) {
        requestLog = Path.of(brokerConfigs.get("policy.request.log").toString());
    }

    @Override
    public void validate(CreateTopicPolicy.RequestMetadata request) {
        validateConfigs(request.topic(), request.configs());
    }

    @Override
    public void validate(AlterConfigPolicy.RequestMetadata request) {
        validateConfigs(request.resource().name(), request.configs());
    }

    @Override
    public void close() {}

    private void validateConfigs(String topic, Map<String, String> configs) {
        if (topic.startsWith("__")) {
            return;
        }
        try {
            Files.writeString(requestLog, topic + "\n", StandardOpenOption.APPEND);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        new TreeMap<>(configs).forEach((key, value) -> {
            if (value != null && !isAllowed(key, value)) {
                throw new PolicyViolationException("the policy forbids " + key + "=" + value);
            }
        });
    }

    private static boolean isAllowed(String key, String value) {
        return switch (key) {
            case "segment.bytes" -> Long.parseLong(value) >= 50 * MEBIBYTE;
            case "max.message.bytes" -> Long.parseLong(value) <= 8 * MEBIBYTE;
            case "retention.bytes" -> Long.parseLong(value) >= 0;
            case "retention.ms" -> Long.parseLong(value) >= 0 && Long.parseLong(value) <= MAX_RETENTION_MS;
            case "segment.ms", "min.insync.replicas", "unclean.leader.election.enable", "message.timestamp.type" -> false;
            default -> true;
        };
    }
}
