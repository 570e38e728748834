import com.tdunning.math.stats.MergingDigest;
import java.nio.ByteBuffer;
import java.util.Properties;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;

/** What the two Kafka Streams jobs share. Their settings arrive as system properties. */
final class Job {
    static final String PREFIX = System.getProperty("prefix");
    static final String INPUT = System.getProperty("input");
    static final String GROUP_BY = System.getProperty("groupBy", "");
    static final String PARSER = System.getProperty("parser", "");
    static final String SCHEMAS = System.getProperty("schemas");
    static final long WINDOW_MS = 10_000;
    static final long GRACE_MS = 5_000;
    static final long HOUR_MS = 3_600_000;
    static final double THRESHOLD_MS = 500;

    static MergingDigest newDigest() {
        // The smallest buffer halves a digest's 24 KB, which matters with thousands of series.
        return GROUP_BY.isEmpty() ? new MergingDigest(100) : new MergingDigest(100, 420);
    }

    static byte[] toBytes(MergingDigest digest) {
        ByteBuffer buffer = ByteBuffer.allocate(digest.byteSize());
        digest.asBytes(buffer);
        return buffer.array();
    }

    static void run(Topology topology) {
        Properties config = new Properties();
        config.put("application.id", PREFIX);
        config.put("bootstrap.servers", System.getProperty("bootstrap"));
        config.put("state.dir", System.getProperty("stateDir"));
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("commit.interval.ms", 3000);
        config.put("statestore.cache.max.bytes", 64 << 20);
        // A record of spans is 130 KB, so as many of those would not fit the heap.
        config.put("buffered.records.per.partition", PARSER.equals("spans") ? 40 : 20_000);
        config.put("consumer.max.poll.records", PARSER.equals("spans") ? 20 : 10_000);
        config.put("consumer.max.partition.fetch.bytes", 4 << 20);
        config.put("consumer.receive.buffer.bytes", -1);
        config.put("producer.compression.type", "lz4");
        config.put("producer.batch.size", 256 << 10);
        config.put("producer.transaction.timeout.ms", 60_000);
        config.put("enable.metrics.push", false);
        config.put("metric.reporters", "");
        // To try another setting: JAVA_TOOL_OPTIONS=-Dstreams.NAME=VALUE
        for (String name : System.getProperties().stringPropertyNames()) {
            if (name.startsWith("streams.")) config.put(name.substring(8), System.getProperty(name));
        }
        KafkaStreams streams = new KafkaStreams(topology, config);
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        streams.start();
    }
}
