import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.URLDecoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Lets a stock broker stand in for MSK IAM. It accepts a presigned URL whose AWS Signature Version 4 matches the JAAS
 * option {@code secretAccessKey}. Each login gets a new principal, so the broker rejects every re-authentication, as
 * MSK does after EKS Pod Identity has changed the STS session name.
 */
public final class MskTokenValidator implements AuthenticateCallbackHandler {
    private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    private String secretAccessKey;

    @Override
    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> jaasEntries) {
        secretAccessKey = (String) jaasEntries.getFirst().getOptions().get("secretAccessKey");
    }

    @Override
    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback validation) {
                try {
                    validation.token(validateToken(validation.tokenValue()));
                } catch (GeneralSecurityException | RuntimeException _) {
                    validation.error("invalid_token", null, null);
                }
            }
        }
    }

    @Override
    public void close() {}

    private Token validateToken(String value) throws GeneralSecurityException {
        URI url = URI.create(new String(Base64.getUrlDecoder().decode(value), UTF_8));
        var parameters = new TreeMap<String, String>();
        for (String parameter : url.getRawQuery().split("&")) {
            String[] nameAndValue = parameter.split("=", 2);
            parameters.put(nameAndValue[0], nameAndValue[1]);
        }
        parameters.remove("User-Agent");
        String signature = parameters.remove("X-Amz-Signature");
        String date = parameters.get("X-Amz-Date");
        String[] keyIdAndScope = URLDecoder.decode(parameters.get("X-Amz-Credential"), UTF_8).split("/", 2);
        String query = parameters.entrySet().stream().map(Object::toString).collect(Collectors.joining("&"));
        String request = String.join("\n", "GET", "/", query, "host:" + url.getHost(), "", "host", computeHash(""));

        byte[] key = ("AWS4" + secretAccessKey).getBytes(UTF_8);
        for (String scopePart : keyIdAndScope[1].split("/")) {
            key = computeHmac(key, scopePart);
        }
        String signedText = String.join("\n", "AWS4-HMAC-SHA256", date, keyIdAndScope[1], computeHash(request));
        if (!HexFormat.of().formatHex(computeHmac(key, signedText)).equals(signature)) {
            throw new GeneralSecurityException("the signature doesn't match");
        }
        long signedAtMs = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX").parse(date, Instant::from).toEpochMilli();
        long expiresAtMs = signedAtMs + 1000 * Long.parseLong(parameters.get("X-Amz-Expires"));
        return new Token(value, Set.of(), expiresAtMs, "session-" + UUID.randomUUID(), signedAtMs);
    }

    private static String computeHash(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    private static byte[] computeHmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }
}
