import java.io.File;
import java.util.Base64;
import java.util.Scanner;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.message.BinaryMessageDecoder;

/** Reads lines of a schema's path and a base64 single-object record, and prints each record as JSON. */
public class AvroToJson {
    public static void main(String[] arguments) throws Exception {
        java.io.PrintStream out = new java.io.PrintStream(System.out, true, "UTF-8");
        for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
            String[] parts = lines.nextLine().split("\t");
            Schema schema = new Schema.Parser().parse(new File(parts[0]));
            out.println(new BinaryMessageDecoder<>(GenericData.get(), schema).decode(Base64.getDecoder().decode(parts[1])));
        }
    }
}
