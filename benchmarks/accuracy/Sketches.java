import com.datadoghq.sketch.ddsketch.DDSketch;
import com.datadoghq.sketch.ddsketch.DDSketches;
import com.datadoghq.sketch.ddsketch.encoding.GrowingByteArrayOutput;
import com.tdunning.math.stats.MergingDigest;
import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import org.HdrHistogram.Histogram;
import org.apache.spark.sql.catalyst.util.QuantileSummaries;

/** Reads workloads from java_sketches.py, and answers each with a line: bytes, then the quantiles. */
public class Sketches {
    interface Sketch {
        void add(double ms);

        void merge(Sketch other);

        double quantile(double q);

        /** In the most compact form that the library offers. */
        int bytes() throws IOException;
    }

    record Dunning(MergingDigest digest) implements Sketch {
        public void add(double ms) { digest.add(ms); }

        public void merge(Sketch other) { digest.add(((Dunning) other).digest); }

        public double quantile(double q) { return digest.quantile(q); }

        public int bytes() { return digest.smallByteSize(); }
    }

    record Datadog(DDSketch sketch) implements Sketch {
        public void add(double ms) { sketch.accept(ms); }

        public void merge(Sketch other) { sketch.mergeWith(((Datadog) other).sketch); }

        public double quantile(double q) { return sketch.getValueAtQuantile(q); }

        public int bytes() throws IOException {
            var output = GrowingByteArrayOutput.withDefaultInitialCapacity();
            sketch.encode(output, false);
            return output.numWrittenBytes();
        }
    }

    /** Counts microseconds. */
    record Hdr(Histogram histogram) implements Sketch {
        public void add(double ms) { histogram.recordValue(Math.round(ms * 1000)); }

        public void merge(Sketch other) { histogram.add(((Hdr) other).histogram); }

        public double quantile(double q) {
            return histogram.medianEquivalentValue(histogram.getValueAtPercentile(100 * q)) / 1000.0;
        }

        public int bytes() {
            return histogram.encodeIntoCompressedByteBuffer(ByteBuffer.allocate(histogram.getNeededByteBufferCapacity()));
        }
    }

    static class GreenwaldKhanna implements Sketch {
        QuantileSummaries summary;

        GreenwaldKhanna(double error) {
            summary = new QuantileSummaries(10_000, error, new QuantileSummaries.Stats[0], 0, false);
        }

        public void add(double ms) { summary = summary.insert(ms); }

        public void merge(Sketch other) { summary = summary.compress().merge(((GreenwaldKhanna) other).summary.compress()); }

        public double quantile(double q) { return (Double) summary.query(q).get(); }

        /** A double and two 32-bit counts a sample. */
        public int bytes() { return 16 * summary.sampled().length; }
    }

    static Sketch create(String name, int size) {
        return switch (name) {
            case "dunning" -> new Dunning(new MergingDigest(size));
            case "ddsketch" -> new Datadog(DDSketches.logarithmicUnboundedDense(1.0 / size));
            case "hdr" -> new Hdr(new Histogram(size));
            case "gk" -> new GreenwaldKhanna(1.0 / size);
            default -> throw new IllegalArgumentException(name);
        };
    }

    static Sketch readHour(DataInputStream in) throws IOException {
        String name = in.readUTF();
        int size = (int) in.readDouble();
        Sketch hour = create(name, size);
        for (int windows = (int) in.readDouble(); windows > 0; windows--) {
            int[] counts = new int[(int) in.readDouble()];
            for (int host = 0; host < counts.length; host++) counts[host] = (int) in.readDouble();
            Sketch window = create(name, size);
            for (int count : counts) {
                Sketch host = create(name, size);
                while (count-- > 0) host.add(in.readDouble());
                window.merge(host);
            }
            hour.merge(window);
        }
        return hour;
    }

    public static void main(String[] quantiles) throws IOException {
        var in = new DataInputStream(new BufferedInputStream(System.in));
        try {
            while (true) {
                Sketch hour = readHour(in);
                var line = new StringBuilder().append(hour.bytes());
                for (String q : quantiles) line.append(' ').append(hour.quantile(Double.parseDouble(q)));
                System.out.println(line);
            }
        } catch (EOFException finished) {
            // The caller has no more workloads.
        }
    }
}
