import com.tdunning.math.stats.MergingDigest;
import java.nio.ByteBuffer;
import java.util.Base64;
import java.util.List;
import java.util.Scanner;

/** Reads a base64 digest a line. Prints its count, min, max, p50, p99, p99.9, and its bytes after a merge. */
public class DunningRoundTrip {
    public static void main(String[] arguments) {
        for (Scanner lines = new Scanner(System.in); lines.hasNext(); ) {
            MergingDigest read = MergingDigest.fromBytes(ByteBuffer.wrap(Base64.getDecoder().decode(lines.next())));
            System.out.print(read.size() + " " + read.getMin() + " " + read.getMax());
            for (double q : new double[] {0.5, 0.99, 0.999}) {
                System.out.print(" " + read.quantile(q));
            }
            MergingDigest merged = new MergingDigest(200);
            merged.add(List.of(read));
            merged.add(read);
            ByteBuffer full = ByteBuffer.allocate(merged.byteSize());
            merged.asBytes(full);
            ByteBuffer small = ByteBuffer.allocate(merged.smallByteSize());
            merged.asSmallBytes(small);
            Base64.Encoder base64 = Base64.getEncoder();
            System.out.println(" " + base64.encodeToString(full.array()) + " " + base64.encodeToString(small.array()));
        }
    }
}
