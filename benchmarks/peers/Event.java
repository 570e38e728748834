import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** The fields that the job needs, and a decoder of them from Tailwatch's own events. It is used again. */
final class Event {
    static final JsonFactory JSON =
            JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();
    private static final VarHandle DOUBLE =
            MethodHandles.byteArrayViewVarHandle(double[].class, ByteOrder.LITTLE_ENDIAN);
    private static final int HEADER_BYTES = 10;

    long timestampMs;
    double latencyMs;
    byte[] service;
    byte[] data = {};
    int labelStart;
    int labelEnd;

    private final byte[] labelBytes;
    private int at;

    /** `labelName` is the label to group by, or empty. */
    Event(String labelName) {
        labelBytes = labelName.getBytes(StandardCharsets.UTF_8);
    }

    Event read(byte[] value) {
        data = value;
        labelStart = labelEnd = 0;
        if (value[0] == '{') readJson();
        else readAvro();
        return this;
    }

    private void readAvro() {
        at = HEADER_BYTES;
        timestampMs = readLong();
        latencyMs = (double) DOUBLE.get(data, at);
        at += Double.BYTES;
        if (labelBytes.length == 0) return;
        if (readLong() == 1) skipString(); // trace_id
        skipString(); // service
        for (long left = readLong(); left > 0; left--) {
            int name = skipString();
            boolean wanted = Arrays.equals(data, name, at, labelBytes, 0, labelBytes.length);
            int text = skipString();
            if (wanted) {
                labelStart = text;
                labelEnd = at;
                return;
            }
        }
    }

    /** Stops as soon as it has both numbers. No JSON load groups by a label. */
    private void readJson() {
        try (JsonParser parser = JSON.createParser(data)) {
            parser.nextToken();
            for (int missing = 2; missing > 0 && parser.nextToken() == JsonToken.FIELD_NAME; ) {
                String field = parser.currentName();
                parser.nextToken();
                if (field.equals("timestamp")) {
                    timestampMs = parser.getLongValue();
                    missing--;
                } else if (field.equals("latency_ms")) {
                    latencyMs = parser.getDoubleValue();
                    missing--;
                } else {
                    parser.skipChildren();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Returns where the string's bytes start. */
    private int skipString() {
        int length = (int) readLong();
        at += length;
        return at - length;
    }

    private long readLong() {
        long zigzag = 0;
        for (int shift = 0; ; shift += 7) {
            byte next = data[at++];
            zigzag |= (long) (next & 0x7f) << shift;
            if (next >= 0) return (zigzag >>> 1) ^ -(zigzag & 1);
        }
    }
}
