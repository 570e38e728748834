import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;

/** Writes schemas/digest.avsc, so that one reader checks the counts of every contender. */
final class DigestRecord extends ByteArrayOutputStream {
    private static final byte[] HEADER = HexFormat.of().parseHex(System.getProperty("digestHeader"));
    private static final String[] QUANTILES = {"0.5", "0.9", "0.95", "0.99", "0.999", "0.9999"};

    DigestRecord(TunedStreams.Span span, long lengthMs) {
        super(2048);
        writeBytes(HEADER);
        putString(span.key);
        putString(Job.PREFIX);
        putString(span.series.service);
        if (!Job.GROUP_BY.isEmpty()) {
            putLong(1);
            putString(Job.GROUP_BY);
            putString(span.series.label);
        }
        putLong(0);
        putLong(span.startMs);
        putLong(span.startMs + lengthMs);
        write(0); // late
        putLong(span.digest.size());
        putDouble(span.sumMs);
        putDouble(span.digest.getMin());
        putDouble(span.digest.getMax());
        putLong(QUANTILES.length);
        for (String quantile : QUANTILES) {
            putString(quantile);
            putDouble(span.digest.quantile(Double.parseDouble(quantile)));
        }
        putLong(0);
        putLong(0); // no counts over cuts
        putBytes(Job.toBytes(span.digest));
    }

    private void putLong(long value) {
        long zigzag = value << 1 ^ value >> 63;
        for (; zigzag >>> 7 != 0; zigzag >>>= 7) write((int) zigzag & 0x7f | 0x80);
        write((int) zigzag);
    }

    private void putDouble(double value) {
        writeBytes(ByteBuffer.allocate(Double.BYTES).order(ByteOrder.LITTLE_ENDIAN).putDouble(value).array());
    }

    private void putString(String text) {
        putBytes(text.getBytes(StandardCharsets.UTF_8));
    }

    private void putBytes(byte[] bytes) {
        putLong(bytes.length);
        writeBytes(bytes);
    }
}
