import com.tdunning.math.stats.MergingDigest;
import java.nio.ByteBuffer;
import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.kstream.Suppressed;

/** Window digests as one would first write them in the DSL. It makes no roll-ups or alerts. */
public final class DslStreams {
    public static void main(String[] arguments) {
        Event event = new Event("");
        Serde<MergingDigest> digests = Serdes.serdeFrom(
                (topic, digest) -> Job.toBytes(digest),
                (topic, bytes) -> MergingDigest.fromBytes(ByteBuffer.wrap(bytes)));
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(Job.INPUT, Consumed.with(Serdes.String(), Serdes.ByteArray())
                        .withTimestampExtractor((record, now) -> event.read((byte[]) record.value()).timestampMs))
                .groupByKey()
                .windowedBy(TimeWindows.ofSizeAndGrace(
                        Duration.ofMillis(Job.WINDOW_MS), Duration.ofMillis(Job.GRACE_MS)))
                .aggregate(Job::newDigest, (service, value, digest) -> {
                    digest.add(event.read(value).latencyMs);
                    return digest;
                }, Materialized.with(Serdes.String(), digests))
                .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
                .toStream()
                .to(Job.PREFIX + ".digests",
                        Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, Job.WINDOW_MS), digests));
        Job.run(builder.build());
    }
}
