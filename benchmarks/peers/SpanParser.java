import io.opentelemetry.proto.common.v1.KeyValue;
import io.opentelemetry.proto.trace.v1.ResourceSpans;
import io.opentelemetry.proto.trace.v1.ScopeSpans;
import io.opentelemetry.proto.trace.v1.Span;
import io.opentelemetry.proto.trace.v1.TracesData;
import java.io.IOException;
import java.util.function.Consumer;

/** OTLP spans, through OpenTelemetry's generated classes. */
final class SpanParser implements RequestParser {
    private final Event event = new Event("");

    @Override
    public void parse(byte[] key, byte[] value, Consumer<Event> each) throws IOException {
        for (ResourceSpans resource : TracesData.parseFrom(value).getResourceSpansList()) {
            for (KeyValue attribute : resource.getResource().getAttributesList()) {
                if (attribute.getKey().equals("service.name")) {
                    event.service = attribute.getValue().getStringValueBytes().toByteArray();
                }
            }
            for (ScopeSpans scope : resource.getScopeSpansList()) {
                for (Span span : scope.getSpansList()) {
                    if (span.getKindValue() != Span.SpanKind.SPAN_KIND_SERVER_VALUE) continue;
                    event.timestampMs = span.getEndTimeUnixNano() / 1_000_000;
                    event.latencyMs = (span.getEndTimeUnixNano() - span.getStartTimeUnixNano()) / 1e6;
                    each.accept(event);
                }
            }
        }
    }
}
