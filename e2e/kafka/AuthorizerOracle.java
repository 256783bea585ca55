import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.metrics.Metrics;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.security.auth.KafkaPrincipal;
import org.apache.kafka.common.security.auth.SecurityProtocol;
import org.apache.kafka.metadata.authorizer.StandardAcl;
import org.apache.kafka.metadata.authorizer.StandardAuthorizer;
import org.apache.kafka.server.authorizer.Action;
import org.apache.kafka.server.authorizer.AuthorizableRequestContext;

/**
 * Prints the decision of Kafka's StandardAuthorizer for each line of the standard input. A line has a request and any
 * number of ACLs, separated by semicolons. The argument is the value of allow.everyone.if.no.acl.found.
 */
public class AuthorizerOracle {
    record RequestContext(KafkaPrincipal principal, InetAddress clientAddress) implements AuthorizableRequestContext {
        public String listenerName() { return "PLAINTEXT"; }
        public SecurityProtocol securityProtocol() { return SecurityProtocol.PLAINTEXT; }
        public int requestType() { return 0; }
        public int requestVersion() { return 0; }
        public String clientId() { return ""; }
        public int correlationId() { return 0; }
    }

    public static void main(String[] args) throws Exception {
        var authorizer = new StandardAuthorizer();
        authorizer.configure(Map.of(StandardAuthorizer.ALLOW_EVERYONE_IF_NO_ACL_IS_FOUND_CONFIG, args[0]));
        registerMetrics(authorizer);
        authorizer.completeInitialLoad();
        for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            String[] entries = line.split(";");
            var acls = new HashMap<Uuid, StandardAcl>();
            for (int index = 1; index < entries.length; index++) {
                                StandardAcl acl = parseAcl(entries[index]);
                // The controller never stores a duplicate, and the authorizer rejects one.
                if (!acls.containsValue(acl)) {
                    acls.put(new Uuid(1, index), acl);
                }
            }
            authorizer.loadSnapshot(acls);
            StandardAcl request = parseAcl(entries[0]);
            var context = new RequestContext(request.kafkaPrincipal(), InetAddress.ofLiteral(request.host()));
            var resource = new ResourcePattern(request.resourceType(), request.resourceName(), PatternType.LITERAL);
            var action = new Action(request.operation(), resource, 1, false, false);
            System.out.println(authorizer.authorize(context, List.of(action)).getFirst());
        }
    }

    /** Parses the space-separated resource type, name, pattern type, principal, host, operation and permission. */
    static StandardAcl parseAcl(String text) {
        String[] fields = text.split(" ");
        return new StandardAcl(parseEnum(ResourceType.class, fields[0]), fields[1], PatternType.valueOf(fields[2]),
                fields[3], fields[4], parseEnum(AclOperation.class, fields[5]), AclPermissionType.valueOf(fields[6]));
    }

    static <T extends Enum<T>> T parseEnum(Class<T> type, String camelCaseName) {
        return Enum.valueOf(type, camelCaseName.replaceAll("(?<=.)([A-Z])", "_$1").toUpperCase(Locale.ROOT));
    }

    /** Kafka 4.1 and later require this call. It uses reflection, because earlier releases lack the classes. */
    static void registerMetrics(StandardAuthorizer authorizer) throws Exception {
        for (var method : StandardAuthorizer.class.getMethods()) {
            if (method.getName().equals("withPluginMetrics")) {
                var constructor = Class.forName("org.apache.kafka.common.metrics.internals.PluginMetricsImpl")
                        .getConstructor(Metrics.class, Map.class);
                method.invoke(authorizer, constructor.newInstance(new Metrics(), Map.of()));
            }
        }
    }
}
