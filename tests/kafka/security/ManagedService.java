import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Broker plug-ins that refuse what managed services refuse. */
public final class ManagedService {
    /** A topic's name says which service to stand in for. */
    public static final class TopicPolicy implements CreateTopicPolicy {
        @Override
        public void validate(RequestMetadata request) {
            String topic = request.topic();
            Map<String, String> configs = request.configs();
            List<String> fixed = topic.contains("serverless")
                    ? List.of("segment.bytes", "segment.ms", "min.cleanable.dirty.ratio")
                    : topic.contains("cloud") ? List.of("min.cleanable.dirty.ratio")
                    : topic.contains("brief") ? List.of("retention.ms") : List.of();
            for (String name : fixed) {
                if (configs.containsKey(name)) throw new PolicyViolationException(name + " cannot be set");
            }
            if (topic.contains("cloud") && Long.parseLong(configs.getOrDefault("segment.bytes", "52428800")) < 50 << 20) {
                throw new PolicyViolationException("segment.bytes is under 50 MiB");
            }
        }

        @Override
        public void configure(Map<String, ?> configs) {}

        @Override
        public void close() {}
    }

    /** While the file exists, turns away as many token logins in a row as it says, then lets three through. */
    public static final class LoginLimit extends OAuthBearerUnsecuredValidatorCallbackHandler {
        private static final AtomicInteger LOGINS = new AtomicInteger();

        @Override
        public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
            int refused;
            try {
                refused = Integer.parseInt(Files.readString(Path.of(System.getProperty("loginLimit"))));
            } catch (IOException | NumberFormatException noLimit) {
                refused = 0;
            }
            boolean isLogin = callbacks[0].getClass().getSimpleName().equals("OAuthBearerValidatorCallback");
            if (isLogin && LOGINS.getAndIncrement() % (refused + 3) < refused) {
                throw new SaslAuthenticationException("[0f3c]: Too many connects");
            }
            super.handle(callbacks);
        }
    }
}
