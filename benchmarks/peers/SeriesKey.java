import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;

/** A service and a label value as they lie in a record, so that finding a series allocates nothing. */
final class SeriesKey {
    private byte[] service;
    private byte[] data;
    private int labelStart;
    private int labelEnd;

    static SeriesKey of(String service, String label) {
        byte[] data = label.getBytes(UTF_8);
        return new SeriesKey().set(service.getBytes(UTF_8), data, 0, data.length);
    }

    SeriesKey set(byte[] service, byte[] data, int labelStart, int labelEnd) {
        this.service = service;
        this.data = data;
        this.labelStart = labelStart;
        this.labelEnd = labelEnd;
        return this;
    }

    String service() {
        return new String(service, UTF_8);
    }

    String label() {
        return new String(data, labelStart, labelEnd - labelStart, UTF_8);
    }

    @Override
    public int hashCode() {
        int hash = Arrays.hashCode(service);
        for (int at = labelStart; at < labelEnd; at++) hash = 31 * hash + data[at];
        return hash;
    }

    @Override
    public boolean equals(Object object) {
        return object instanceof SeriesKey other
                && Arrays.equals(service, other.service)
                && Arrays.equals(data, labelStart, labelEnd, other.data, other.labelStart, other.labelEnd);
    }
}
