import com.tdunning.math.stats.MergingDigest;
import java.nio.ByteBuffer;
import java.util.HexFormat;

/** Prints both encodings of a digest of 0.1, 0.2, ... 1000. */
public class WriteDigest {
    public static void main(String[] arguments) {
        var digest = new MergingDigest(100);
        for (int tenths = 1; tenths <= 10_000; tenths++) digest.add(tenths / 10.0);
        var verbose = ByteBuffer.allocate(digest.byteSize());
        digest.asBytes(verbose);
        var small = ByteBuffer.allocate(digest.smallByteSize());
        digest.asSmallBytes(small);
        System.out.println(HexFormat.of().formatHex(verbose.array()));
        System.out.println(HexFormat.of().formatHex(small.array()));
    }
}
